"""This host's agents and the sessions that play them."""

import os
import time
from dataclasses import dataclass, field

from mesh.daemon.delivery.queue import DeliveryQueue
from mesh.daemon.sessions.processes import Process
from mesh.protocol import limits, wire


@dataclass(eq=False, slots=True)
class LocalAgent:
    """An agent of this host. It keeps its id, its name and its mail while sessions come and go."""

    id: str
    name: str
    named_by: str = ""
    harness: str = ""
    cwd: str = ""  # where it last worked
    named_at: float = 0  # the stamp of its last change of name
    changed_at: float = 0  # the stamp of its last change of any kind that the hub is told of
    session_id: str = ""  # of the session that played it last; empty if it last pulled
    asked_name: str = ""  # what that session registered with
    session: "Session | None" = None  # the live one
    pulled_at: float | None = None  # its last call, if it is known by TRANSIT_AGENT_NAME alone
    queue: DeliveryQueue | None = None

    @property
    def status(self) -> str:
        if self.session:
            return self.session.status
        pulling = self.pulled_at is not None and time.monotonic() - self.pulled_at < limits.PULLER_OFFLINE_SECONDS
        return "idle" if pulling else "offline"

    @property
    def process(self) -> Process | None:
        return self.session.process if self.session else None

    @property
    def adapter(self) -> str | None:
        return self.queue.adapter.harness if self.queue and self.queue.adapter else None

    @property
    def generation(self) -> int:
        return self.queue.generation if self.queue else 0

    def roster_entry(self) -> wire.RosterEntry:
        return wire.RosterEntry(
            name=self.name,
            agent_id=self.id,
            named_by=self.named_by,
            kind=self.harness,
            cwd=self.cwd,
            title=self.session.title if self.session else "",
            pane_id=self.session.pane_id if self.session else "",
            status=self.status,
            push=bool(self.adapter),
            generation=self.generation,
        )


@dataclass(eq=False, slots=True)
class Session:
    """One conversation in a harness. While it is live it plays an agent, and it can be resumed later."""

    harness: str
    id: str
    agent: LocalAgent | None = None
    asked_name: str = ""
    seen_at: float = 0  # when it last began or ended, in Unix time
    process: Process | None = None  # while it is live
    last_process: Process | None = None
    status: str = "idle"
    title: str = ""
    pane_id: str = ""
    announced_calls: list[tuple[float, str, dict[str, object]]] = field(default_factory=list)

    @property
    def is_live(self) -> bool:
        return bool(self.agent and self.agent.session is self)


def is_same_folder(one: str, other: str) -> bool:
    return bool(one and other) and os.path.realpath(one) == os.path.realpath(other)
