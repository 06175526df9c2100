"""Keeps on disk which agents were started by this host's daemon, so that the next one knows them too."""

import msgspec

from mesh.daemon.sessions.model import LocalAgent, Start
from mesh.daemon.sessions.names import Names
from mesh.daemon.spool.database import Spool


class Starts:
    """Is the one place that sets an agent's `start`."""

    def __init__(self, spool: Spool, names: Names) -> None:
        self._spool = spool
        self._running: set[LocalAgent] = set()
        for agent_id, record in spool.query("SELECT agent, record FROM starts"):
            if agent := names.by_id.get(agent_id):
                agent.start = msgspec.json.decode(record, type=Start)
                if agent.is_started:
                    self._running.add(agent)

    def running(self) -> list[LocalAgent]:
        return list(self._running)

    def save(self, agent: LocalAgent, start: Start | None) -> None:
        agent.start = start
        if agent.is_started:
            self._running.add(agent)
        else:
            self._running.discard(agent)
        if start:
            self._spool.defer("INSERT OR REPLACE INTO starts VALUES (?, ?)", agent.id, msgspec.json.encode(start))
        else:
            self._spool.defer("DELETE FROM starts WHERE agent = ?", agent.id)

    def hand_over(self, former: LocalAgent, agent: LocalAgent | None) -> None:
        """Has an open window go along with its session to another agent."""
        if agent and former.is_started:
            self.save(agent, former.start)
        if former.start:
            self.save(former, None)
