"""Which agent has which name on this host. Each change is spooled for the hub, in order with the sends."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mesh.daemon.sessions.model import LocalAgent
from mesh.daemon.spool.database import Spool
from mesh.daemon.spool.outbox import Outbox
from mesh.daemon.spool.sent_log import SentLog
from mesh.protocol import limits
from mesh.protocol.addresses import automatic_name
from mesh.protocol.ids import new_id
from mesh.protocol.sockets import wire

_STAMP_STEP_SECONDS = 0.001


class EndedAgent(NamedTuple):
    name: str
    absorbed_into: str | None  # None if it was released


class Names:
    """Keeps this host's agents by id and by name, the former names that forward to them, and those that have ended.

    Each change gets a stamp: the time, but always later than the one before. `agreed_at` is the latest stamp that
    the hub is known to have had, so a later one that this spool did not make shows that the spool was rolled back.
    """

    def __init__(self, spool: Spool, sent_log: SentLog, outbox: Outbox) -> None:
        self._spool = spool
        self._sent_log = sent_log
        self._outbox = outbox
        self.by_id = {row[0]: LocalAgent(*row) for row in spool.query("SELECT * FROM agents")}
        self._by_name = {agent.name: agent for agent in self.by_id.values()}
        self._aliases: dict[str, str] = dict(spool.query("SELECT name, agent FROM aliases ORDER BY rowid"))
        self._aliases_by_id: dict[str, list[str]] = defaultdict(list)
        for name, agent_id in self._aliases.items():
            self._aliases_by_id[agent_id].append(name)
        self.ended = {id: EndedAgent(*rest) for id, *rest in spool.query("SELECT * FROM ended ORDER BY rowid")}
        self.agreed_at = float(spool.fact("agreed_at") or 0)
        self._last_stamp = max([self.agreed_at, *(agent.changed_at for agent in self.by_id.values())])
        self._untold: set[str] | None = None

    def agents(self) -> Iterable[LocalAgent]:
        return self.by_id.values()

    def holder(self, name: str) -> LocalAgent | None:
        return self._by_name.get(name)

    def resolve(self, name: str) -> LocalAgent | None:
        """Finds the agent that has this name, or that it forwards to."""
        return self._by_name.get(name) or self.by_id.get(self._aliases.get(name, ""))

    def successor(self, agent_id: str | None) -> LocalAgent | None:
        """Finds the agent with this id, or the one that has absorbed it."""
        while agent_id in self.ended:
            agent_id = self.ended[agent_id].absorbed_into
        return self.by_id.get(agent_id or "")

    def aliases_of(self, agent: LocalAgent) -> list[str]:
        return list(self._aliases_by_id.get(agent.id, ()))

    def automatic(self, harness: str) -> str:
        return automatic_name(harness or "agent", self.resolve)

    def create(self, name: str, named_by: str, harness: str = "", agent_id: str = "") -> LocalAgent:
        """Makes an agent, or learns of one that the hub has under `agent_id`. The hub is told once it is played."""
        agent = LocalAgent(agent_id or new_id("ag"), name, named_by, harness, named_at=self._stamp())
        self.by_id[agent.id] = agent
        self._take(agent, name)
        self._save(agent)
        return agent

    def rename(self, agent: LocalAgent, name: str, named_by: str) -> None:
        if name != agent.name:
            del self._by_name[agent.name]
            self.forward(agent.name, agent)
            agent.named_at = self._stamp()
        agent.named_by = named_by
        self._take(agent, name)
        self._changed(agent)

    def play(self, agent: LocalAgent, harness: str, session_id: str, asked_name: str, cwd: str) -> None:
        """Notes who plays the agent, and where. One that pulls has no session id."""
        is_news = not agent.changed_at or (agent.session_id, agent.asked_name) != (session_id, asked_name)
        agent.harness = harness
        agent.session_id = session_id
        agent.asked_name = asked_name
        agent.cwd = cwd
        if is_news:
            self._changed(agent)
        else:
            self._save(agent)

    def absorb(self, former: LocalAgent, agent: LocalAgent) -> None:
        """Ends `former`, and forwards its names to `agent`."""
        for name in [*self.aliases_of(former), former.name]:
            self.forward(name, agent)
        self._end(former.id, agent.id)
        self._sent_log.change_sender(former.id, agent.id)
        self._changed(agent, absorbs=former.id)

    def release(self, agent_id: str) -> None:
        """Ends the agent and frees its names. For one that this spool does not have, it only tells the hub."""
        if agent := self.by_id.get(agent_id):
            for name in self.aliases_of(agent):
                self.stop_forwarding(name)
        if agent_id not in self.ended:
            self._end(agent_id, None)
        self._tell_hub(wire.Name(0, self._spool.id, agent_id))

    def forward(self, name: str, agent: LocalAgent) -> None:
        self.stop_forwarding(name)
        self._aliases[name] = agent.id
        self._aliases_by_id[agent.id].append(name)
        self._spool.defer("INSERT OR REPLACE INTO aliases VALUES (?, ?)", name, agent.id)
        # The hub keeps them all, so mail to an older one only goes the long way.
        for oldest in self._aliases_by_id[agent.id][: -limits.ALIASES_PER_AGENT]:
            self.stop_forwarding(oldest)

    def stop_forwarding(self, name: str) -> None:
        if agent_id := self._aliases.pop(name, None):
            self._aliases_by_id[agent_id].remove(name)
            self._spool.defer("DELETE FROM aliases WHERE name = ?", name)

    def acknowledged(self, ack: wire.NameAck) -> None:
        if isinstance(change := self._outbox.answered(ack.id), wire.Name):
            self._agree(change.changed_at)

    @contextlib.contextmanager
    def reconciling(self, hubs_last_stamp: float) -> Iterator[set[str]]:
        """Collects the ids of the agents that change, instead of spooling each step. All steps commit together."""
        self._last_stamp = max(self._last_stamp, hubs_last_stamp)
        self._untold = set()
        try:
            yield self._untold
        finally:
            self._untold = None
        self._agree(self._last_stamp)

    def _take(self, agent: LocalAgent, name: str) -> None:
        agent.name = name
        self._by_name[name] = agent
        self.stop_forwarding(name)

    def _end(self, agent_id: str, absorbed_into: str | None) -> None:
        name = ""
        if agent := self.by_id.pop(agent_id, None):
            name = agent.name
            del self._by_name[name]
            self._aliases_by_id.pop(agent_id, None)
            self._spool.defer("DELETE FROM agents WHERE id = ?", agent_id)
        self.ended[agent_id] = EndedAgent(name, absorbed_into)
        self._spool.defer("INSERT OR REPLACE INTO ended VALUES (?, ?, ?)", agent_id, name, absorbed_into)
        if len(self.ended) > limits.ENDED_AGENTS_REMEMBERED:
            oldest = next(iter(self.ended))
            del self.ended[oldest]
            self._spool.defer("DELETE FROM ended WHERE id = ?", oldest)

    def _changed(self, agent: LocalAgent, absorbs: str | None = None) -> None:
        agent.changed_at = self._stamp()
        self._save(agent)
        change = wire.Name(
            id=0,
            spool=self._spool.id,
            agent_id=agent.id,
            name=agent.name,
            named_by=agent.named_by,
            kind=agent.harness,
            absorbs=absorbs,
            changed_at=agent.changed_at,
            session_id=agent.session_id,
            asked_name=agent.asked_name,
        )
        self._tell_hub(change)

    def _tell_hub(self, change: wire.Name) -> None:
        if self._untold is None:
            change.id = self._outbox.next_position()
            self._outbox.add_name(change)
        else:
            self._untold |= {id for id in (change.agent_id, change.absorbs) if id}

    def _save(self, agent: LocalAgent) -> None:
        row = (agent.id, agent.name, agent.named_by, agent.harness, agent.cwd)
        history = (agent.named_at, agent.changed_at, agent.session_id, agent.asked_name)
        self._spool.defer("INSERT OR REPLACE INTO agents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *row, *history)

    def _stamp(self) -> float:
        self._last_stamp = round(max(time.time(), self._last_stamp + _STAMP_STEP_SECONDS), 3)
        return self._last_stamp

    def _agree(self, stamp: float) -> None:
        if stamp > self.agreed_at:
            self.agreed_at = stamp
            self._spool.set_fact("agreed_at", repr(stamp))
