"""The sessions on this host: which are live, and which agent each one plays."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from mesh.daemon.delivery.queue import Adapter
from mesh.daemon.delivery.router import DeliveryRouter
from mesh.daemon.sessions.model import LocalAgent, Session, Start, is_same_folder
from mesh.daemon.sessions.names import Names
from mesh.daemon.sessions.processes import Process
from mesh.daemon.sessions.reports import Reports
from mesh.daemon.sessions.starts import Starts
from mesh.daemon.spool.database import Spool
from mesh.protocol import limits
from mesh.protocol.addresses import parse_name
from mesh.protocol.errors import TransitError
from mesh.protocol.presence import read_attention
from mesh.protocol.sockets import wire
from mesh.protocol.text import label


class Arrival(NamedTuple):
    """A session as it presents itself."""

    harness: str
    id: str
    process: Process | None  # None where a multiplexer vouches for it
    cwd: str = ""
    title: str = ""
    status: str = "idle"
    asked_name: str = ""
    replaces: Session | None = None
    pinned_name: str = ""
    pane_id: str = ""
    pane_name: str = ""
    attention: str | None = None
    detail: str | None = None
    pulls: bool = False
    ancestry: tuple[Process, ...] = ()  # It is empty in a shared server, whose ancestors say nothing of a session.
    # These have stood in for it. They end as it begins, so that the hub never sees their agent offline in between.
    placeholders: tuple[Session, ...] = ()


class Registry:
    """Knows which sessions are live, and decides which agent and which name each of them gets."""

    def __init__(
        self, spool: Spool, names: Names, router: DeliveryRouter, publish: Callable[[LocalAgent], None]
    ) -> None:
        self._spool = spool
        self._names = names
        self._router = router
        self._publish = publish
        self._sessions: dict[tuple[str, str], Session] = {}
        self._by_process: dict[Process, list[Session]] = defaultdict(list)
        self._pullers: set[LocalAgent] = set()
        self._reports = Reports(spool)
        self.starts = Starts(spool, names)
        for harness, id, agent_id, asked_name, pid, started, seen_at in spool.query("SELECT * FROM sessions"):
            session = Session(harness, id, names.by_id.get(agent_id), asked_name, seen_at)
            self._sessions[harness, id] = session
            if pid and session.agent and not session.agent.session and (process := Process(pid, started)).is_running():
                session.agent.session = session
                session.process = process
                self._by_process[process].append(session)
                self._reports.restore(session)
            elif pid:
                self._save(session)  # It ended while no daemon ran, and its time to be resumed starts now.
        for agent in self.starts.running():
            self._notice_closed_window(agent)

    def find(self, harness: str, id: str) -> Session | None:
        return self._sessions.get((harness, id))

    def in_process(self, process: Process) -> list[Session]:
        return self._by_process.get(process, [])

    def present(self) -> list[LocalAgent]:
        return [agent for agent in self._names.agents() if agent.status != "offline"]

    def register(self, arrival: Arrival) -> tuple[Session, str | None]:
        """Makes the session live, and gives it with a warning if it could not have the name it wanted."""
        known = self.find(arrival.harness, arrival.id)
        ending = {each for each in (known, arrival.replaces, *arrival.placeholders) if each}
        is_one_more = not any(each.is_live for each in ending)
        if is_one_more and sum(map(len, self._by_process.values())) >= limits.LIVE_AGENTS_PER_HOST:
            raise TransitError("rate_limited", f"This host has {limits.LIVE_AGENTS_PER_HOST:,} sessions; end some.")
        earlier = known or arrival.replaces
        for ended in ending:
            self._vacate(ended)
        session = known or Session(arrival.harness, arrival.id)
        own = earlier.agent if earlier and earlier.agent and earlier.agent.id in self._names.by_id else None
        warning = None
        if not (agent := self._started_agent(arrival, earlier)):
            name, named_by, warning = self._choose_name(arrival, own, earlier.asked_name if earlier else "")
            agent = self._become(own if own and not self._is_held(own) else None, name, named_by, arrival.harness)

        session.asked_name = arrival.asked_name
        session.process = arrival.process
        session.pane_id = arrival.pane_id
        session.pulls = arrival.pulls
        session.status = arrival.status
        session.attention, session.detail = read_attention(arrival.attention, arrival.detail)
        session.title = label(arrival.title)
        self._sessions[session.harness, session.id] = session
        if arrival.process:
            self._by_process[arrival.process].append(session)
        self._bind(session, agent, label(arrival.cwd))
        for ended in ending:
            if ended.agent and ended.agent.id in self._names.by_id and ended.agent is not agent:
                self._publish(ended.agent)
        return session, warning

    def connect(self, session: Session, adapter: Adapter) -> None:
        """Pushes the session's deliveries through this adapter from now on."""
        assert session.agent
        self._router.attach(session.agent, adapter)
        self._publish(session.agent)

    def disconnect(self, session: Session, adapter: Adapter) -> None:
        """Lets go of an adapter that has gone. The session is live for as long as its process is."""
        agent = session.agent
        if agent and agent.queue and agent.queue.adapter is adapter:
            self._router.detach(agent)
            self._publish(agent)

    def set_line(self, session: Session, multiplexer: str) -> None:
        """Notes through what the session gets the tmux line, or with "" that it gets none."""
        session.line = multiplexer
        if session.is_live and session.agent:
            self._publish(session.agent)

    def report(
        self,
        session: Session,
        status: str,
        title: str | None = None,
        attention: str | None = None,
        detail: str | None = None,
    ) -> None:
        """Takes what the session is doing. No title keeps the last one, but no attention clears it."""
        before = (session.status, session.title, session.attention, session.detail)
        session.status = status
        session.attention, session.detail = read_attention(attention, detail)
        if title is not None:
            session.title = label(title)
        after = (session.status, session.title, session.attention, session.detail)
        if session.is_live and session.agent and before != after:
            self._reports.save(session)
            self._publish(session.agent)

    def end(self, session: Session) -> None:
        if session.is_live and session.agent:
            self._vacate(session)
            self._save(session)
            self._publish(session.agent)

    def forget(self, session: Session) -> None:
        """Forgets a session that will never be resumed. Until it ends, it can still be replaced."""
        self._sessions.pop((session.harness, session.id), None)
        self._spool.defer("DELETE FROM sessions WHERE harness = ? AND id = ?", session.harness, session.id)

    def set_start(self, agent: LocalAgent, start: Start | None) -> None:
        self.starts.save(agent, start)
        self._publish(agent)

    def pull_as(self, typed: str, cwd: str) -> LocalAgent:
        """Gives the agent of a caller that is known by TRANSIT_AGENT_NAME alone."""
        name = parse_name(typed)
        agent = self._names.resolve(name)
        # A caller that pulls follows its agent through a rename. A name that a session has left is free to take.
        if not agent or (agent.name != name and agent.session_id):
            agent = self._names.create(name, "env")
        if self._is_held(agent):
            raise TransitError("name_taken", f"A live session is called {name}; set another TRANSIT_AGENT_NAME.")
        was_offline = agent.status == "offline"
        agent.pulled_at = time.monotonic()
        agent.pulled_in = label(cwd)
        if was_offline:
            self.starts.hand_over(agent, None)
            self._names.play(agent, agent.harness, "", "", label(cwd) or agent.cwd)
            self._pullers.add(agent)
            self._publish(agent)
        return agent

    def check_claim(self, agent: LocalAgent, name: str, take_over: bool) -> None:
        holder = self._names.holder(name)
        if holder and holder is not agent and self._is_held(holder):
            raise TransitError("name_taken", f"A live session is called {name}; choose another name.")
        if holder and holder is not agent and not take_over and not is_same_folder(holder.cwd, agent.cwd):
            raise TransitError(
                "name_taken",
                f"{name} is an offline agent that worked in another folder; "
                "pass take_over to become it, with its mail and rooms, or choose another name.",
            )

    def claim(self, agent: LocalAgent, name: str, take_over: bool) -> LocalAgent:
        self.check_claim(agent, name, take_over)
        if not (session := agent.session):
            if name != agent.name:
                raise TransitError("forbidden", "Your name comes from TRANSIT_AGENT_NAME; change it there.")
            return agent
        claimed = self._become(agent, name, "claim", session.harness)
        self._bind(session, claimed, agent.cwd)
        return claimed

    def obey(self, rename: wire.Rename) -> None:
        """Applies the hub's rename or release of an agent. In a conflict the hub wins."""
        if not rename.name:
            self.release(rename.agent_id)
            return
        if rename.agent_id in self._names.ended:
            return  # The hub has yet to hear of that.
        agent = self._names.by_id.get(rename.agent_id)
        if (holder := self._names.holder(rename.name)) and holder is not agent:
            self._names.rename(holder, self._names.automatic(holder.harness), "auto")
            self._publish(holder)
        agent = agent or self._names.create(rename.name, "operator", agent_id=rename.agent_id)
        for alias in rename.aliases:
            if not self._names.resolve(alias):
                self._names.forward(alias, agent)
        self._names.rename(agent, rename.name, "operator")
        self._publish(agent)

    def release(self, agent_id: str) -> None:
        """Ends an agent. A session that still plays it, unknown to whoever released it, gets a new one."""
        released = self._names.by_id.get(agent_id)
        self._names.release(agent_id)
        if not released:
            return
        self._router.forget(released)
        session = released.session
        if not session and not released.is_started:
            self.starts.hand_over(released, None)
            return
        agent = self._names.create(self._names.automatic(released.harness), "auto", released.harness)
        self._router.hand_over(released, agent)
        self.starts.hand_over(released, agent)
        if session:
            self._bind(session, agent, released.cwd)
        else:
            self._names.play(agent, released.harness, "", "", released.cwd)
            self._publish(agent)

    def merge(self, former: LocalAgent, agent: LocalAgent) -> None:
        """Has `agent` absorb `former`, with its sessions. At most one of the two may be live."""
        live = former.session
        self._absorb(former, agent)
        if live:
            self._bind(live, agent, former.cwd)

    def move(self, session: Session, agent: LocalAgent) -> None:
        """Has the session play another agent, which must be free if the session is live. No mail goes along."""
        if session.is_live and (former := session.agent):
            self._router.detach(former)  # The adapter registers again, and learns its address.
            former.session = None
            self.starts.hand_over(former, agent)
            self._bind(session, agent, former.cwd)
        else:
            session.agent = agent
            self._sessions[session.harness, session.id] = session
            self._save(session)

    def forget_unresumable(self) -> None:
        """Forgets the sessions that ended long ago, and releases the automatically named agents that have none left."""
        ended = sorted((each for each in self._sessions.values() if not each.is_live), key=lambda each: -each.seen_at)
        cutoff = time.time() - limits.RESUMABLE_SECONDS
        for rank, session in enumerate(ended):
            agent = session.agent
            holds_a_chosen_name = agent and agent.named_by != "auto" and agent.session_id == session.id
            if (rank >= limits.RESUMABLE_SESSIONS or session.seen_at < cutoff) and not holds_a_chosen_name:
                self.forget(session)
        resumable = {session.agent for session in self._sessions.values()}
        for agent in list(self._names.agents()):
            if agent.named_by == "auto" and agent.status == "offline" and agent not in resumable:
                self.release(agent.id)

    def sweep(self) -> None:
        """Notices the processes that have ended and the pullers that have gone quiet."""
        for agent in self.starts.running():
            if self._notice_closed_window(agent):
                self._publish(agent)
        for process in [process for process in self._by_process if not process.is_running()]:
            for session in list(self._by_process[process]):
                self.end(session)
        for agent in [agent for agent in self._pullers if agent.session or agent.status == "offline"]:
            self._pullers.discard(agent)
            if agent.id in self._names.by_id:
                self._publish(agent)

    def _started_agent(self, arrival: Arrival, earlier: Session | None) -> LocalAgent | None:
        """Finds the started agent in whose window the session is, unless another session there plays it."""
        for agent in self.starts.running():
            start = agent.start
            if not start or agent.session or not arrival.process:
                continue
            if start.process and arrival.ancestry:
                is_in_window = start.process in arrival.ancestry
            else:
                is_back = earlier and earlier.agent is agent and earlier.last_process == arrival.process
                is_in_window = bool(is_back) or (arrival.asked_name, arrival.harness) == (start.name, start.harness)
            if is_in_window:
                start.has_registered = True
                self.starts.save(agent, start)
                return agent
        return None

    def _notice_closed_window(self, agent: LocalAgent) -> bool:
        """Says whether the program in the agent's window has just been found to have ended."""
        start = agent.start
        if not (start and start.is_open and start.process) or start.process.is_running():
            return False
        start.is_open = False
        self.starts.save(agent, start)
        return True

    def _choose_name(self, arrival: Arrival, own: LocalAgent | None, asked_before: str) -> tuple[str, str, str | None]:
        """Gives the session's name, where that name comes from, and a warning if it wanted another."""
        wishes = [
            (arrival.asked_name if arrival.asked_name != asked_before else "", "env"),
            (own.name if own else "", own.named_by if own else ""),
            (arrival.pinned_name, "pin"),
            (arrival.pane_name, "herdr"),
        ]
        wanted, named_by = next(((name, source) for name, source in wishes if name), ("", ""))
        problem = None
        if wanted:
            try:
                name = parse_name(wanted)
            except TransitError as error:
                problem = error.message
            else:
                if not self._is_held(self._names.holder(name)):
                    return name, named_by, None
                problem = f"Another live session is called {name}."
        if own and not self._is_held(own):
            name, named_by = own.name, own.named_by
        else:
            name, named_by = self._names.automatic(arrival.harness), "auto"
        return name, named_by, f"{problem} This session is called {name} instead." if problem else None

    def _is_held(self, agent: LocalAgent | None) -> bool:
        """Says whether a live session or an open window has the agent. One whose process has gone is ended first."""
        if agent and self._notice_closed_window(agent):
            self._publish(agent)
        session = agent.session if agent else None
        if session and session.process and not session.process.is_running():
            self.end(session)
        return bool(agent and (agent.session or agent.is_started))

    def _become(self, own: LocalAgent | None, name: str, named_by: str, harness: str) -> LocalAgent:
        """Gives the agent of this name. If an offline agent has the name, it absorbs the session's own agent."""
        holder = self._names.holder(name)
        if not holder and not own:
            return self._names.create(name, named_by, harness)
        agent = holder or own
        assert agent
        if (agent.name, agent.named_by) != (name, named_by):
            self._names.rename(agent, name, named_by)
        if own and own is not agent:
            self._absorb(own, agent)
        return agent

    def _absorb(self, former: LocalAgent, agent: LocalAgent) -> None:
        self._names.absorb(former, agent)
        self._router.hand_over(former, agent)
        self.starts.hand_over(former, agent)
        former.session = None
        for session in self._sessions.values():
            if session.agent is former:
                session.agent = agent
                self._save(session)

    def _bind(self, session: Session, agent: LocalAgent, cwd: str) -> None:
        # A session in a shared server may register once more after its window has closed.
        is_back = session.agent is agent and session.process and session.process == session.last_process
        if not agent.is_started and not is_back:
            self.starts.hand_over(agent, None)
        session.agent = agent
        agent.session = session
        agent.pulled_at = None
        self._names.play(agent, session.harness, session.id, session.asked_name, cwd)
        self._save(session)
        self._publish(agent)

    def _vacate(self, session: Session) -> None:
        if session.is_live and session.agent:
            self._router.detach(session.agent)
            session.agent.session = None
        if process := session.process:
            self._by_process[process].remove(session)
            if not self._by_process[process]:
                del self._by_process[process]
            session.process = None
            session.last_process = process
            self._save(session)

    def _save(self, session: Session) -> None:
        self._reports.save(session)
        session.seen_at = time.time()
        pid, started = session.process or (None, None)
        row = (session.harness, session.id, session.agent.id if session.agent else "", session.asked_name, pid, started)
        self._spool.defer("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?)", *row, session.seen_at)
