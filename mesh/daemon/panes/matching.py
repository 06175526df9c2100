"""The agents that a multiplexer lists, and which of them the natively registered sessions are."""

import os
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from mesh.client.folder import DataFolder
from mesh.client.pins import pinned_name
from mesh.daemon.panes.typing_adapter import Typist
from mesh.daemon.sessions.model import LocalAgent, Session
from mesh.daemon.sessions.processes import NATIVE_HARNESSES, Ancestor, Process, ancestry, is_panes_own, is_shared_server
from mesh.daemon.sessions.registry import Registry
from mesh.protocol.fallback import Pane

_PANE_VARIABLE = "HERDR_PANE_ID"


@dataclass(eq=False)
class Seat:
    """A pane's agent, from the first time it is listed to the last."""

    pane: Pane
    pane_ids: set[str] = field(default_factory=set)  # all that it has had
    stand_in: Session | None = None
    typist: Typist | None = None
    adapter_seen_at: float = field(default_factory=time.monotonic)


class Origin(NamedTuple):
    """What a session's process says of its pane."""

    pane_id: str = ""
    is_nested: bool = False  # another harness started it, and the pane is that one's
    is_shared: bool = False  # it serves windows in many panes


class Seats:
    def __init__(self, folder: DataFolder, registry: Registry) -> None:
        self._folder, self._registry = folder, registry
        self.by_session_id: dict[str, Seat] = {}
        self._origins: dict[Process, Origin] = {}

    def all(self) -> list[Seat]:
        return list(self.by_session_id.values())

    def at(self, pane_id: str) -> Seat | None:
        seats = [seat for seat in self.all() if pane_id in seat.pane_ids]
        return max(seats, key=lambda seat: seat.pane.pane_id == pane_id, default=None)

    def origin(self, harness: str, process: Process, above: list[Ancestor]) -> Origin:
        if not (pane_id := process.variable(_PANE_VARIABLE)):
            return Origin()
        if is_shared_server(process):
            return Origin(is_shared=True)
        above = list(takewhile(lambda each: each.process.variable(_PANE_VARIABLE) == pane_id, above))
        is_own = is_panes_own(harness, [Ancestor(process, harness in NATIVE_HARNESSES), *above])
        is_under_a_session = any(self._registry.in_process(each.process) for each in above)
        return Origin(pane_id) if is_own and not is_under_a_session else Origin(is_nested=True)

    def candidates(self, harness: str, origin: Origin, names: Collection[str], cwd: str) -> list[Seat]:
        """The seats that a session may be in: by its pane's id, and without one by its name or its folder."""
        seats = [] if origin.is_nested else [seat for seat in self.all() if seat.pane.harness == harness]
        if origin.pane_id:
            return [seat for seat in seats if seat is self.at(origin.pane_id)]
        named = [seat for seat in seats if (name := self.pin(seat.pane) or seat.pane.name) and name in names]
        return named or [seat for seat in seats if origin.is_shared and _is_same_folder(seat.pane.cwd, cwd)]

    def natives(self) -> dict[Seat, list[Session]]:
        natives: dict[Seat, list[Session]] = {}
        for origin, agent, session in sorted(self._registered(), key=lambda each: not each[0].pane_id):
            seats = self.candidates(session.harness, origin, [agent.name], agent.cwd)
            if seat := next((seat for seat in seats if origin.pane_id or seat not in natives), None):
                natives.setdefault(seat, []).append(session)
        return natives

    def is_surely_in(self, seat: Seat, sessions: Sequence[Session]) -> bool:
        """Whether the pane shows this one session, so that what is typed there reaches it."""
        [session, *others] = sessions
        has_its_name = session.agent is not None and session.agent.name == seat.pane.name
        return not others and (has_its_name or bool(session.process and self._origins[session.process].pane_id))

    def unknown_pane_ids(self) -> set[str]:
        """A process knows its pane by the id that it started with, which this daemon may never have seen."""
        return {origin.pane_id for origin, _, _ in self._registered() if origin.pane_id and not self.at(origin.pane_id)}

    def pin(self, pane: Pane) -> str:
        return pinned_name(self._folder, pane.cwd) or ""

    def _registered(self) -> list[tuple[Origin, LocalAgent, Session]]:
        known, self._origins, found = self._origins, {}, []
        for agent in self._registry.present() if self.by_session_id else ():
            if (session := agent.session) and (process := session.process):
                origin = known.get(process) or self.origin(session.harness, process, ancestry(process.pid)[1:])
                self._origins[process] = origin
                found.append((origin, agent, session))
        return found


def _is_same_folder(one: str, other: str) -> bool:
    return bool(one and other) and os.path.realpath(one) == os.path.realpath(other)
