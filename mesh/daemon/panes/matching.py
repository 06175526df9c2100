"""The agents that a multiplexer lists, and which of them the natively registered sessions are."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from mesh.client.folder import DataFolder
from mesh.client.pins import pinned_name
from mesh.daemon.panes.line_typer import LineTyper
from mesh.daemon.panes.typing_adapter import TypingAdapter
from mesh.daemon.sessions.model import LocalAgent, Session, is_same_folder
from mesh.daemon.sessions.processes import Ancestor, KnownHarnesses, Process
from mesh.daemon.sessions.registry import Registry
from mesh.protocol.adapters.fallback import Pane

_PANE_VARIABLE = "HERDR_PANE_ID"


@dataclass(eq=False)
class TrackedPane:
    """Follows a pane's agent from the first time that the multiplexer lists it to the last."""

    pane: Pane
    pane_ids: set[str] = field(default_factory=set)  # every id that it has had, since a pane that moves gets a new one
    shell_pid: int | None = None
    placeholder: Session | None = None
    predecessor: Session | None = None  # This stood in for the same agent, when the multiplexer gave that another id.
    typing_adapter: TypingAdapter | None = None
    tool_server_pid: int | None = None  # Once it has run `transit mcp`, it may get the line in place of bodies.
    is_starting: bool = False  # It may yet start `transit mcp`, so no body is typed.
    line_typer: LineTyper | None = None
    adapter_seen_at: float = field(default_factory=time.monotonic)

    @property
    def traits(self) -> tuple[object, ...]:
        """Gives what stays the same when Herdr is updated in place, which keeps the processes but renews their ids."""
        return (self.pane.harness, self.pane.pane_id, self.pane.name, self.pane.cwd, self.shell_pid)


class Origin(NamedTuple):
    """What a session's process says of its pane."""

    pane_id: str = ""
    is_nested: bool = False  # another harness started it, and the pane is that one's
    is_shared: bool = False  # it serves windows in many panes


class TrackedPanes:
    """Holds the tracked panes, and works out which of them a registered session runs in."""

    def __init__(self, folder: DataFolder, registry: Registry, harnesses: KnownHarnesses) -> None:
        self._harnesses = harnesses
        self._folder = folder
        self._registry = registry
        self.by_session_id: dict[str, TrackedPane] = {}
        self._origins: dict[Process, Origin] = {}
        self._told: dict[Process, str] = {}

    def all(self) -> list[TrackedPane]:
        return list(self.by_session_id.values())

    def at(self, pane_id: str) -> TrackedPane | None:
        panes = [tracked for tracked in self.all() if pane_id in tracked.pane_ids]
        return max(panes, key=lambda tracked: tracked.pane.pane_id == pane_id, default=None)

    def note_pane_id(self, process: Process, told: str, connecting: Process) -> None:
        """Keeps an adapter's word on its session's pane, for a process whose own variables cannot be read.

        An adapter that says nothing, and is a process of its own, has inherited them.
        """
        if not process.environment() and (pane_id := told or self._pane_id_of(connecting)):
            self._told = {each: its_pane for each, its_pane in self._told.items() if each.is_running()}
            self._told[process] = pane_id
            self._origins.pop(process, None)

    def origin(self, harness: str, process: Process, above: list[Ancestor]) -> Origin:
        if not (pane_id := self._pane_id_of(process)):
            return Origin()
        if self._harnesses.is_shared_server(harness, process):
            return Origin(is_shared=True)
        above = list(takewhile(lambda each: self._pane_id_of(each.process) in (pane_id, None), above))
        is_native = self._harnesses.has_adapter(harness)
        is_own = self._harnesses.is_panes_own(harness, [Ancestor(process, is_native, is_native, harness), *above])
        is_under_a_session = any(self._registry.in_process(each.process) for each in above)
        return Origin(pane_id) if is_own and not is_under_a_session else Origin(is_nested=True)

    def candidates(self, harness: str, origin: Origin, names: Collection[str], cwd: str) -> list[TrackedPane]:
        """Finds the panes that a session may be in: by its pane's id, and without one by its name or its folder."""
        if origin.is_nested:
            return []
        panes = [each for each in self.all() if each.pane.harness == harness]
        if origin.pane_id:
            return [each for each in panes if each is self.at(origin.pane_id)]
        named = [each for each in panes if (name := self.pin(each.pane) or each.pane.name) and name in names]
        return named or [each for each in panes if origin.is_shared and is_same_folder(each.pane.cwd, cwd)]

    def natives(self) -> dict[TrackedPane, list[Session]]:
        """Finds the sessions in each pane that have registered by themselves."""
        natives: dict[TrackedPane, list[Session]] = {}
        for origin, agent, session in sorted(self._registered(), key=lambda each: not each[0].pane_id):
            candidates = self.candidates(session.harness, origin, [agent.name], agent.cwd)
            if tracked := next((each for each in candidates if origin.pane_id or each not in natives), None):
                natives.setdefault(tracked, []).append(session)
        return natives

    def is_surely_in(self, tracked: TrackedPane, sessions: Sequence[Session]) -> bool:
        """Says whether the pane shows this one session, so that what is typed there reaches it."""
        [session, *others] = sessions
        has_its_name = session.agent is not None and session.agent.name == tracked.pane.name
        return not others and (has_its_name or bool(session.process and self._origins[session.process].pane_id))

    def unknown_pane_ids(self) -> set[str]:
        """Lists the ids that match no pane. A process knows its pane only by the id that it started with."""
        return {origin.pane_id for origin, _, _ in self._registered() if origin.pane_id and not self.at(origin.pane_id)}

    def pin(self, pane: Pane) -> str:
        return pinned_name(self._folder, pane.cwd) or ""

    def _pane_id_of(self, process: Process) -> str | None:
        """Gives the pane that the process started in, "" for none, or None where that cannot be told."""
        variables = process.environment()
        return variables.get(_PANE_VARIABLE, "") if variables else self._told.get(process)

    def _registered(self) -> list[tuple[Origin, LocalAgent, Session]]:
        known = self._origins
        self._origins = {}
        found = []
        for agent in self._registry.present() if self.by_session_id else ():
            if (session := agent.session) and (process := session.process):
                origin = known.get(process) or self.origin(
                    session.harness, process, self._harnesses.ancestry(process.pid)[1:]
                )
                self._origins[process] = origin
                found.append((origin, agent, session))
        return found
