"""Which agent has which name on this host. Each change is spooled for the hub, in order with the sends."""

from collections.abc import Iterable

from mesh.daemon.sessions.model import LocalAgent
from mesh.daemon.spool.database import Spool
from mesh.daemon.spool.outbox import Outbox
from mesh.daemon.spool.sent_log import SentLog
from mesh.protocol import wire
from mesh.protocol.addresses import automatic_name
from mesh.protocol.ids import new_id


class Names:
    """Keeps this host's agents by id and by name, with the former names that forward to them."""

    def __init__(self, spool: Spool, sent_log: SentLog, outbox: Outbox) -> None:
        self._spool = spool
        self._sent_log = sent_log
        self._outbox = outbox
        self.by_id = {row[0]: LocalAgent(*row) for row in spool.query("SELECT * FROM agents")}
        self._by_name = {agent.name: agent for agent in self.by_id.values()}
        self._aliases: dict[str, str] = dict(spool.query("SELECT name, agent FROM aliases"))

    def agents(self) -> Iterable[LocalAgent]:
        return self.by_id.values()

    def holder(self, name: str) -> LocalAgent | None:
        return self._by_name.get(name)

    def resolve(self, name: str) -> LocalAgent | None:
        """Finds the agent that has this name, or that it forwards to."""
        return self._by_name.get(name) or self.by_id.get(self._aliases.get(name, ""))

    def automatic(self, harness: str) -> str:
        return automatic_name(harness or "agent", self.resolve)

    def create(self, name: str, named_by: str, harness: str = "") -> LocalAgent:
        agent = LocalAgent(new_id("ag"), name, named_by, harness)
        self.by_id[agent.id] = agent
        self._take(agent, name)
        return agent

    def rename(self, agent: LocalAgent, name: str, named_by: str) -> None:
        if name != agent.name:
            del self._by_name[agent.name]
            self._forward(agent.name, agent)
        agent.named_by = named_by
        self._take(agent, name)

    def absorb(self, former: LocalAgent, agent: LocalAgent) -> None:
        """Ends `former`, and forwards its names to `agent`."""
        for name in [former.name, *self._aliases_of(former)]:
            self._forward(name, agent)
        self._remove(former)
        self._sent_log.change_sender(former.id, agent.id)
        self._tell_hub(agent.id, agent.name, named_by=agent.named_by, absorbs=former.id)

    def forget(self, agent_id: str) -> None:
        if agent := self.by_id.get(agent_id):
            for name in self._aliases_of(agent):
                self._stop_forwarding(name)
            self._remove(agent)
        self._tell_hub(agent_id, None)

    def adopt(self, agent_id: str, name: str) -> LocalAgent:
        """Learns of an agent that the hub knows and this spool does not."""
        agent = self.by_id[agent_id] = LocalAgent(agent_id, name, "operator")
        self._take(agent, name)
        return agent

    def save(self, agent: LocalAgent) -> None:
        row = (agent.id, agent.name, agent.named_by, agent.harness, agent.cwd)
        self._spool.defer("INSERT OR REPLACE INTO agents VALUES (?, ?, ?, ?, ?)", *row)

    def _take(self, agent: LocalAgent, name: str) -> None:
        agent.name = name
        self._by_name[name] = agent
        self._stop_forwarding(name)
        self.save(agent)
        self._tell_hub(agent.id, name, named_by=agent.named_by, kind=agent.harness)

    def _remove(self, agent: LocalAgent) -> None:
        del self.by_id[agent.id], self._by_name[agent.name]
        self._spool.defer("DELETE FROM agents WHERE id = ?", agent.id)

    def _aliases_of(self, agent: LocalAgent) -> list[str]:
        return [name for name, agent_id in self._aliases.items() if agent_id == agent.id]

    def _forward(self, name: str, agent: LocalAgent) -> None:
        self._aliases[name] = agent.id
        self._spool.defer("INSERT OR REPLACE INTO aliases VALUES (?, ?)", name, agent.id)

    def _stop_forwarding(self, name: str) -> None:
        if self._aliases.pop(name, None):
            self._spool.defer("DELETE FROM aliases WHERE name = ?", name)

    def _tell_hub(self, agent_id: str, name: str | None, **more: str) -> None:
        self._outbox.add_name(wire.Name(self._outbox.next_position(), self._spool.id, agent_id, name, **more))
