"""Makes this host and the hub agree on who is who, before anything else goes up a new link.

Either may have been restored from a copy, and both may have changed while they were apart. The daemon lists its
agents, and the hub answers with its own record of each that differs. The daemon decides, since only it knows which
sessions are live, and sends the result as corrections. An agent is its id, and the rules are these:

1. What the hub has and this spool never made is news: the spool was lost or rolled back. News is taken in.
2. On everything else the daemon's word stands, and so do its take-overs and releases.
3. A session goes back to the agent that it played. Of two changes of name, the later holds.
4. Two live agents never become one.
"""

from typing import NamedTuple

from mesh.daemon.sessions.model import LocalAgent, Session
from mesh.daemon.sessions.names import Names
from mesh.daemon.sessions.registry import Registry
from mesh.daemon.spool.outbox import Outbox
from mesh.protocol.sockets import frames, wire


class Census:
    """Holds the outbox from the moment a link is up until the hub's differences have been dealt with."""

    def __init__(self, names: Names, registry: Registry, outbox: Outbox) -> None:
        self._names = names
        self._registry = registry
        self._outbox = outbox
        self._listed: set[str] = set()
        self._differences: list[wire.AgentRecord] = []

    def start(self) -> None:
        self._listed = set(self._names.by_id)
        self._differences = []
        agents = [wire.AgentRecord(agent.id, agent.name, agent.changed_at) for agent in self._names.agents()]
        self._outbox.hold(wire.Census.in_parts(agents))

    def hear(self, part: wire.Differences) -> bool:
        """Takes one part of the hub's answer, and says whether that has completed the census."""
        if not self._outbox.is_held:
            return False
        self._differences += part.agents
        if not part.more:
            self._correct(self._differences)
        return not part.more

    def _correct(self, differences: list[wire.AgentRecord]) -> None:
        waiting = self._outbox.waiting()
        unsent = [frame for frame in waiting if isinstance(frame, wire.Name)]
        own_stamps = {change.changed_at for change in unsent}
        news = [record for record in differences if self._is_news(record, own_stamps)]
        not_at_hub = {record.agent_id for record in differences if not record.name}
        not_at_hub |= self._names.by_id.keys() - self._listed - {record.agent_id for record in differences}

        sessions = {agent.id: agent.session for agent in self._registry.present()}
        with self._names.reconciling(max((record.changed_at for record in differences), default=0)) as changed:
            _CatchUp(self._names, self._registry, not_at_hub).take_in(news, [r for r in differences if r.ended])
        _readdress_calls(waiting, sessions)

        ids = changed | {record.agent_id for record in differences}
        ids |= {id for change in unsent for id in (change.agent_id, change.absorbs) if id}
        ids |= self._names.ended.keys() & _parties(waiting)
        corrections = [record for id in sorted(ids) if (record := self._record(id))]
        # A roster that is waiting may hold a name from before. The daemon sends a whole one next.
        self._outbox.release(
            wire.Corrections.in_parts(corrections), lambda frame: isinstance(frame, wire.Name | wire.Roster)
        )

    def _is_news(self, record: wire.AgentRecord, own_stamps: set[float]) -> bool:
        if not record.name or record.ended or record.agent_id in self._names.ended:
            return False
        if record.agent_id not in self._names.by_id:
            return True
        return record.changed_at > self._names.agreed_at and record.changed_at not in own_stamps

    def _record(self, agent_id: str) -> wire.AgentRecord | None:
        if ended := self._names.ended.get(agent_id):
            successor = self._names.successor(agent_id)
            return wire.AgentRecord(agent_id, ended.name, ended=True, absorbed_into=successor.id if successor else None)
        if not (agent := self._names.by_id.get(agent_id)):
            return None
        return wire.AgentRecord(
            agent_id=agent.id,
            name=agent.name,
            changed_at=agent.changed_at,
            named_by=agent.named_by,
            kind=agent.harness,
            cwd=agent.cwd,
            session_id=agent.session_id,
            asked_name=agent.asked_name,
            aliases=self._names.aliases_of(agent),
        )


class _Wish(NamedTuple):
    """The name that an agent should end up with."""

    name: str
    named_by: str
    since: float
    fallback: str = ""  # its name in this spool, for when another agent has taken the wished one


class _CatchUp:
    """Takes in what happened in a past that this spool has lost.

    Names are settled last, because they may go round in a circle. Until then an agent whose name is to change has an
    automatic one.
    """

    def __init__(self, names: Names, registry: Registry, not_at_hub: set[str]) -> None:
        self._names = names
        self._registry = registry
        self._not_at_hub = not_at_hub
        self._not_in_spool: set[str] = set()
        self._wishes: dict[LocalAgent, _Wish] = {}
        self._stopgap_names: list[str] = []

    def take_in(self, news: list[wire.AgentRecord], ended: list[wire.AgentRecord]) -> None:
        news = sorted(news, key=lambda record: record.changed_at)
        for record in news:
            self._learn(record)
        for record in news:
            if record.session_id and (agent := self._names.successor(record.agent_id)):
                self._return_session(record, agent)
        for record in ended:
            if agent := self._names.by_id.get(record.agent_id):
                self._end(agent, record)
        for agent, wish in sorted(self._wishes.items(), key=lambda item: -item[1].since):
            if agent.id in self._names.by_id:
                self._settle_name(agent, wish)
        self._restore_aliases(news)

    def _learn(self, record: wire.AgentRecord) -> None:
        wish = _Wish(record.name, record.named_by, record.changed_at)
        agent = self._names.by_id.get(record.agent_id)
        if not agent:
            agent = self._names.create(self._stopgap(record.kind), "auto", record.kind, record.agent_id)
            self._not_in_spool.add(agent.id)
            self._wishes[agent] = wish
        elif agent.named_at <= record.changed_at:
            self._wishes[agent] = wish._replace(fallback=agent.name)
            self._names.rename(agent, self._stopgap(agent.harness), "auto")
        if not agent.session:
            self._names.play(agent, record.kind, record.session_id, record.asked_name, record.cwd)

    def _return_session(self, record: wire.AgentRecord, agent: LocalAgent) -> None:
        session = self._registry.find(record.kind, record.session_id)
        session = session or Session(record.kind, record.session_id, asked_name=record.asked_name)
        if session.agent is agent:
            return
        if (other := agent.session) and session.is_live:
            self._give_new_agent(other, agent)
        elif other and not agent.adapter:
            self._registry.end(other)  # Its process still runs, but `session` may have replaced it there.

        makeshift = session.agent
        if makeshift and makeshift.id in self._not_at_hub and makeshift.session in (session, None):
            if makeshift.named_by == "claim":
                self._wishes[agent] = _Wish(makeshift.name, "claim", makeshift.named_at)
            self._registry.merge(makeshift, agent)
        else:
            self._registry.move(session, agent)

    def _give_new_agent(self, session: Session, taken: LocalAgent) -> None:
        """Makes an agent for a session that took over one which was not offline after all."""
        agent = self._names.create(self._names.automatic(session.harness), "auto", session.harness)
        self._not_at_hub.add(agent.id)
        self._registry.move(session, agent)
        if (wish := self._wishes.get(taken)) and wish.fallback:
            self._wishes[agent] = _Wish(wish.fallback, "env", since=0)

    def _end(self, agent: LocalAgent, record: wire.AgentRecord) -> None:
        successor = self._names.successor(record.absorbed_into)
        if not record.absorbed_into:
            self._registry.release(agent.id)
        elif successor and successor is not agent and "offline" in (agent.status, successor.status):
            self._registry.merge(agent, successor)

    def _settle_name(self, agent: LocalAgent, wish: _Wish) -> None:
        holder = self._names.holder(wish.name)
        # A session took a name that it thought free. Had it known, it would have become the offline agent.
        took_over = holder and (holder.id in self._not_at_hub or agent.id in self._not_in_spool)
        if holder and took_over and agent.status == "offline":
            self._registry.merge(holder, agent)
        for name in (wish.name, wish.fallback):
            if name and not self._names.holder(name):
                self._names.rename(agent, name, wish.named_by)
                return

    def _restore_aliases(self, news: list[wire.AgentRecord]) -> None:
        for name in self._stopgap_names:
            self._names.stop_forwarding(name)
        for record in news:
            for alias in record.aliases:
                if (agent := self._names.successor(record.agent_id)) and not self._names.holder(alias):
                    self._names.forward(alias, agent)

    def _stopgap(self, harness: str) -> str:
        self._stopgap_names.append(self._names.automatic(harness))
        return self._stopgap_names[-1]


def _parties(waiting: list[frames.Frame]) -> set[str | None]:
    """Gives the ids of the agents that these frames speak of."""
    ids = {getattr(frame, "agent_id", None) for frame in waiting}
    return ids | {getattr(frame, "to_agent_id", None) for frame in waiting}


def _readdress_calls(waiting: list[frames.Frame], sessions: dict[str, Session | None]) -> None:
    """Has each call that waits for the census run as the agent that its session plays now."""
    for frame in waiting:
        if isinstance(frame, wire.Rpc) and (session := sessions.get(frame.agent_id or "")) and session.agent:
            frame.agent_id = session.agent.id
