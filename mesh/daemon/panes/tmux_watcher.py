"""Harnesses in tmux panes whose `transit mcp` asks for the tmux line. One without a session gets a placeholder."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile

import psutil

from mesh.client.config import TMUX_WAKE
from mesh.client.folder import DataFolder
from mesh.client.handshakes import is_handshake_over
from mesh.client.pins import pinned_name
from mesh.client.system import started_at
from mesh.daemon.panes.line_typer import LineTyper
from mesh.daemon.panes.unread import UnreadMail
from mesh.daemon.sessions.model import Session
from mesh.daemon.sessions.processes import Ancestor, KnownHarnesses, Process
from mesh.daemon.sessions.registry import Arrival, Registry
from mesh.protocol.adapters.line import NoPane, PaneFinder, TmuxPane
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import local
from mesh.protocol.text import label
from mesh.runtime.tasks import every

logger = logging.getLogger(__name__)

_POLL_SECONDS = 2
_FIRST_HOOK_SECONDS = 30
_RECONNECT_SECONDS = 6  # A `transit mcp` that has lost its daemon is back within this time.
_PLACEHOLDER_PREFIX = "mcp:"


@dataclass(eq=False)
class _Harness:
    """A running harness, for as long as a `transit mcp` of its own is connected."""

    ancestors: list[Ancestor]  # its process, and those above it
    hints: local.Hints
    variables: dict[str, str]
    server_pids: list[int] = field(default_factory=list)
    pane: TmuxPane | None = None
    problem: str = ""
    typer: LineTyper | None = None
    has_registered: bool = False  # by itself, and so needs no placeholder between two of its sessions

    @property
    def process(self) -> Process:
        return self.ancestors[0].process

    @property
    def name(self) -> str:
        return self.ancestors[0].harness


class TmuxWatcher:
    """Finds the pane of each such harness, and gives its session a typer while it has no adapter."""

    def __init__(
        self,
        find_pane: PaneFinder | None,
        harnesses: KnownHarnesses,
        folder: DataFolder,
        registry: Registry,
        mail: UnreadMail,
    ) -> None:
        self._find_pane = find_pane
        self._known = harnesses
        self._folder = folder
        self._registry = registry
        self._mail = mail
        self._harnesses: dict[Process, _Harness] = {}

    async def run(self) -> None:
        await asyncio.gather(every(_POLL_SECONDS, self._look_again), self._end_orphans())

    @contextlib.asynccontextmanager
    async def serving(self, ancestors: list[Ancestor], hints: local.Hints) -> AsyncIterator[None]:
        """Lasts as long as the connection of the `transit mcp` that is the first of these processes."""
        if len(ancestors) < 2 or _is_turned_off(hints):
            yield
            return
        server, *above = ancestors
        above = list(dropwhile(lambda each: not each.is_harness, above)) or above
        # Some harnesses pass only a few of their variables on.
        variables = above[0].process.environment() | server.process.environment()
        harness = self._harnesses.setdefault(above[0].process, _Harness(above, hints, variables))
        harness.server_pids.append(server.process.pid)
        try:
            await self._locate(harness)
            self.match_sessions()
            yield
        finally:
            harness.server_pids.remove(server.process.pid)
            if not harness.server_pids:
                del self._harnesses[harness.process]
                if harness.typer:
                    harness.typer.stop()
                self._dismiss_placeholder(harness.process)

    def placeholder_in(self, process: Process) -> Session | None:
        return next(filter(_is_placeholder, self._registry.in_process(process)), None)

    def match_sessions(self) -> None:
        """Gives each harness the typer that suits its session, after that has changed."""
        for harness in self._harnesses.values():
            session = self._session_of(harness) if harness.pane else None
            if harness.typer and not harness.typer.serves(session):
                harness.typer.stop()
                harness.typer = None
            if harness.pane and session and session.agent and not session.agent.adapter and not harness.typer:
                harness.typer = self._new_typer(harness, harness.pane, session)

    def problems(self) -> list[str]:
        problems = [each.typer.problem() if each.typer else self._why_none(each) for each in self._harnesses.values()]
        return [problem for problem in problems if problem]

    async def _look_again(self) -> None:
        for harness in list(self._harnesses.values()):
            await self._locate(harness)
        self.match_sessions()

    async def _end_orphans(self) -> None:
        """Ends the placeholders whose `transit mcp` went away while no daemon ran."""
        await asyncio.sleep(_RECONNECT_SECONDS)
        for agent in self._registry.present():
            if agent.process and agent.process not in self._harnesses:
                self._dismiss_placeholder(agent.process)

    def _dismiss_placeholder(self, process: Process) -> None:
        if placeholder := self.placeholder_in(process):
            self._registry.end(placeholder)

    async def _locate(self, harness: _Harness) -> None:
        if harness.pane or not self._find_pane:
            return
        try:
            TMUX_WAKE.parse(harness.hints.tmux_wake, TMUX_WAKE.variable)
            pids = [each.process.pid for each in harness.ancestors]
            pane = await self._find_pane(harness.variables, harness.name, pids)
            self._require_panes_own(harness, pane)
        except (NoPane, TransitError) as problem:
            harness.problem = problem.message if isinstance(problem, TransitError) else str(problem)
        else:
            harness.pane = pane

    def _require_panes_own(self, harness: _Harness, pane: TmuxPane) -> None:
        pids = [each.process.pid for each in harness.ancestors]
        above = harness.ancestors[1 : pids.index(pane.pid) + 1]
        # Several harnesses start themselves a second time, as their own child.
        launchers = list(takewhile(lambda each: each.harness == harness.name, above))
        is_nested = any(each.is_harness for each in above[len(launchers) :])
        if is_nested or any(self._registry.in_process(each.process) for each in above):
            raise NoPane("its pane belongs to the harness that started it; run it in a pane of its own.")
        if self._known.is_shared_server(harness.name, harness.process):
            raise NoPane(f"it serves many windows; run `transit install {harness.name}`.")

    def _session_of(self, harness: _Harness) -> Session | None:
        """Gives the session that the pane shows, where that can be told."""
        sessions = self._registry.in_process(harness.process)
        harness.has_registered |= not all(map(_is_placeholder, sessions))
        if sessions or harness.has_registered or self._awaits_its_hook(harness):
            return sessions[0] if len(sessions) == 1 else None
        return self._register_placeholder(harness) if harness.process.is_running() else None

    def _awaits_its_hook(self, harness: _Harness) -> bool:
        """A placeholder would leave an agent behind if the hook then names a session that is being resumed."""
        spec = self._known.spec(harness.name)
        with contextlib.suppress(psutil.Error):
            if spec and spec.pulls:
                return time.time() - started_at(psutil.Process(harness.server_pids[0])) < _FIRST_HOOK_SECONDS
        return False

    def _register_placeholder(self, harness: _Harness) -> Session | None:
        cwd = label(harness.hints.cwd)
        arrival = Arrival(
            harness.name,
            f"{_PLACEHOLDER_PREFIX}{harness.process.pid}:{harness.process.started}",
            harness.process,
            cwd,
            asked_name=label(harness.hints.name).strip().lower(),
            pinned_name=pinned_name(self._folder, cwd) or "",
            ancestry=tuple(each.process for each in harness.ancestors),
        )
        try:
            session, warning = self._registry.register(arrival)
        except TransitError as error:
            harness.problem = error.message
            return None
        if warning:
            logger.warning("%s, process %d: %s", harness.name, harness.process.pid, warning)
        return session

    def _new_typer(self, harness: _Harness, pane: TmuxPane, session: Session) -> LineTyper:
        def has_tools() -> bool:
            return any(is_handshake_over(self._folder, pid, since=0) is not False for pid in harness.server_pids)

        harness.problem = ""
        return LineTyper(session, pane, self._registry, self._mail, has_tools, reads_status=_is_placeholder(session))

    def _why_none(self, harness: _Harness) -> str | None:
        agents = [session.agent for session in self._registry.in_process(harness.process) if session.agent]
        is_reached_otherwise = harness.hints.pane_id or any(agent.push for agent in agents)
        if is_reached_otherwise or not harness.problem:
            return None
        who = agents[0].name if agents else label(harness.hints.name).strip() or f"process {harness.process.pid}"
        return f"No line is typed to wake {who}, because {harness.problem}"


def _is_turned_off(hints: local.Hints) -> bool:
    """A value that means nothing is not off, so that `doctor` can report it."""
    with contextlib.suppress(TransitError):
        return not TMUX_WAKE.parse(hints.tmux_wake, TMUX_WAKE.variable)
    return False


def _is_placeholder(session: Session) -> bool:
    return session.id.startswith(_PLACEHOLDER_PREFIX)
