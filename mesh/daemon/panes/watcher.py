"""Agents in a multiplexer's panes. A pane's agent has a placeholder session, until one of its own registers."""

import asyncio
import contextlib
import dataclasses
import logging
import time
from collections.abc import Iterator, Sequence
from itertools import takewhile

from mesh.client.folder import DataFolder
from mesh.client.handshakes import is_handshake_over
from mesh.daemon.delivery.queue import DeliveryQueue
from mesh.daemon.delivery.router import DeliveryRouter
from mesh.daemon.panes.fallback_line import FallbackLinePane, survey
from mesh.daemon.panes.line_typer import LineTyper
from mesh.daemon.panes.matching import TrackedPane, TrackedPanes
from mesh.daemon.panes.typing_adapter import TypingAdapter, TypingLog
from mesh.daemon.panes.unread import UnreadMail
from mesh.daemon.sessions.model import LocalAgent, Session
from mesh.daemon.sessions.processes import Ancestor, KnownHarnesses, Process
from mesh.daemon.sessions.registry import Arrival, Registry
from mesh.daemon.spool.database import Spool
from mesh.protocol.adapters.fallback import Fallback, NoAnswer, Pane
from mesh.protocol.addresses import parse_name
from mesh.protocol.errors import TransitError
from mesh.runtime.tasks import as_transit_error

logger = logging.getLogger(__name__)

_POLL_SECONDS = 2
_RECONNECT_SECONDS = 6  # an adapter that has lost its daemon is back within this time
_DRAFT_REPORT_SECONDS = 10
_DEPARTED_KEPT = 256
_FOLLOWS_THE_PANE = ("auto", "herdr", "claim")


class PaneWatcher:
    """Polls the multiplexer, and gives each pane's agent a session and a typing adapter where it lacks its own."""

    def __init__(
        self,
        fallback: Fallback,
        harnesses: KnownHarnesses,
        delivery_mode: str,
        folder: DataFolder,
        spool: Spool,
        registry: Registry,
        router: DeliveryRouter,
        mail: UnreadMail,
    ) -> None:
        self._fallback = fallback
        self._harnesses = harnesses
        self._registry = registry
        self._router = router
        self._mail = mail
        self._folder = folder
        self._tool_servers: dict[int, str] = {}  # the pane of each `transit mcp` that is connected, by its pid
        self._types_for_natives = delivery_mode == "prefer"
        self._tracked = TrackedPanes(folder, registry, harnesses)
        self._typing_log = TypingLog(spool)
        self._ahead_of_their_panes: set[tuple[str, str]] = set()
        self._departed: dict[tuple[object, ...], TrackedPane] = {}  # by their traits
        self._problem: str | None = None
        self._version_problem: str | None = None
        self._refreshing = asyncio.Lock()

    async def run(self) -> None:
        while True:
            try:
                await self._refresh()
                self._version_problem = await self._fallback.check_version()
            except Exception as failure:
                self._problem = as_transit_error(failure).message
            await asyncio.sleep(_POLL_SECONDS)

    @contextlib.contextmanager
    def serving(self, pid: int, pane_id: str) -> Iterator[None]:
        """Lasts as long as the connection of a `transit mcp`."""
        self._tool_servers[pid] = pane_id
        try:
            yield
        finally:
            self._tool_servers.pop(pid, None)

    async def agent_in(self, pane_id: str, ancestors: list[Ancestor]) -> LocalAgent | None:
        """Gives the pane's agent, unless the caller is a second harness started inside it."""
        pane_id, shell_pid = await self._fallback.locate(pane_id)
        if not self._tracked.at(pane_id):
            await self._refresh()
        tracked = self._tracked.at(pane_id)
        if not (tracked and tracked.placeholder and tracked.placeholder.is_live):
            return None
        inside = list(takewhile(lambda ancestor: ancestor.process.pid != shell_pid, ancestors))
        if shell_pid and len(inside) == len(ancestors):
            # The id is from another server's pane, or a shared process has carried it here.
            return None
        is_own = self._harnesses.is_panes_own(tracked.pane.harness, ancestors[: len(inside) + 1])
        return tracked.placeholder.agent if is_own else None

    def place(self, arrival: Arrival, ancestors: list[Ancestor], told_pane_id: str, connecting: Process) -> Arrival:
        """Lets a native session take over from its pane's placeholder. `ancestors` are those above its process."""
        assert arrival.process
        self._tracked.note_pane_id(arrival.process, told_pane_id, connecting)
        origin = self._tracked.origin(arrival.harness, arrival.process, ancestors)
        earlier = self._registry.find(arrival.harness, arrival.id) or arrival.replaces
        others = set(self._registry.in_process(arrival.process)) - {earlier, *arrival.placeholders}
        if origin.pane_id and others:
            return arrival  # The pane's name belongs to the first session there.
        arrival = arrival._replace(pane_id=origin.pane_id)
        names = [arrival.asked_name, arrival.pinned_name, earlier.agent.name if earlier and earlier.agent else ""]
        candidates = self._tracked.candidates(arrival.harness, origin, names, arrival.cwd)
        if not origin.pane_id:
            free = [
                (each, each.placeholder.agent) for each in candidates if each.placeholder and each.placeholder.agent
            ]
            candidates = [each for each, agent in free if agent.name in names] or [each for each, _ in free]
        if origin.pane_id and not candidates and not earlier:
            self._ahead_of_their_panes.add((arrival.harness, arrival.id))
        if len(candidates) != 1:
            return arrival
        if placeholder := self._take_placeholder(candidates[0]):
            arrival = arrival._replace(placeholders=(*arrival.placeholders, placeholder))
            # Any other name is a role, which the session gets only by asking for it, or through its pin or its pane.
            if placeholder.agent and placeholder.agent.named_by in ("auto", "operator") and not earlier:
                arrival = arrival._replace(replaces=placeholder)
        return arrival._replace(pane_name=candidates[0].pane.name)

    async def rename(self, agent: LocalAgent, name: str) -> None:
        for tracked in self._tracked.all():
            if tracked.placeholder and tracked.placeholder is agent.session:
                await self._refresh()  # The pane may have moved.
                await self._fallback.rename(tracked.pane, name)

    def problems(self) -> list[str]:
        problems = [self._problem, self._version_problem, *map(_problem_of, self._tracked.all())]
        return [problem for problem in problems if problem]

    async def _refresh(self) -> None:
        async with self._refreshing:
            try:
                panes = await self._fallback.panes()
            except NoAnswer as silence:
                self._problem = f"{silence}; restart it."
                return
            self._problem = None
            earlier_names = {tracked: tracked.pane.name for tracked in self._tracked.all()}
            await self._track(panes)
            natives = self._tracked.natives()
            for tracked in self._tracked.all():
                if session := self._occupant(tracked, natives.get(tracked, [])):
                    self._follow_name(session, tracked.pane.name, earlier_names.get(tracked))
                if tracked.line_typer and not tracked.line_typer.serves(session):
                    _stop_line(tracked)
                if session:
                    self._give_push(tracked, session)

    async def _track(self, panes: Sequence[Pane]) -> None:
        by_session_id = self._tracked.by_session_id
        for session_id in by_session_id.keys() - {pane.session_id for pane in panes}:
            self._leave(by_session_id.pop(session_id))
        for pane in panes:
            if pane.session_id not in by_session_id:
                by_session_id[pane.session_id] = await self._arrive(pane)
            tracked = by_session_id[pane.session_id]
            tracked.pane = pane
            tracked.pane_ids.add(pane.pane_id)
        for former_id in self._tracked.unknown_pane_ids():
            if moved := self._tracked.at((await self._fallback.locate(former_id)).pane_id):
                moved.pane_ids.add(former_id)

    async def _arrive(self, pane: Pane) -> TrackedPane:
        tracked = TrackedPane(pane, shell_pid=(await self._fallback.locate(pane.pane_id)).shell_pid)
        departed = self._departed.pop(tracked.traits, None)
        if departed and departed.pane.session_id != pane.session_id:
            tracked.predecessor = departed.placeholder
            tracked.pane_ids = departed.pane_ids
        return tracked

    def _occupant(self, tracked: TrackedPane, natives: list[Session]) -> Session | None:
        """Gives the session that the pane shows, where that can be told."""
        if natives:
            self._dismiss(tracked)
            return natives[0] if self._tracked.is_surely_in(tracked, natives) else None
        if not (tracked.placeholder and tracked.placeholder.is_live):
            tracked.placeholder = self._register(tracked.pane, tracked.predecessor)
            tracked.predecessor = None
        tracked.placeholder.pane_id = tracked.pane.pane_id
        self._registry.report(tracked.placeholder, tracked.pane.status, tracked.pane.title, tracked.pane.attention)
        return tracked.placeholder

    def _register(self, pane: Pane, predecessor: Session | None) -> Session:
        arrival = Arrival(pane.harness, pane.session_id, None, pane.cwd, pane.title, pane.status, pane_id=pane.pane_id)
        arrival = arrival._replace(pinned_name=self._tracked.pin(pane), pane_name=pane.name, replaces=predecessor)
        session, warning = self._registry.register(arrival._replace(attention=pane.attention))
        if predecessor:
            self._registry.forget(predecessor)
        if warning:
            logger.warning("Pane %s: %s", pane.pane_id, warning)
        return session

    def _leave(self, tracked: TrackedPane) -> None:
        _stop_line(tracked)
        self._departed[tracked.traits] = dataclasses.replace(tracked, typing_adapter=None)
        if len(self._departed) > _DEPARTED_KEPT:
            del self._departed[next(iter(self._departed))]
        if tracked.pane.name:
            self._dismiss(tracked)  # Herdr has cleared the name, and the next agent there must not inherit its mail.
        elif tracked.placeholder:
            self._registry.end(tracked.placeholder)
        for agent in self._registry.present():
            if tracked.typing_adapter and agent.session:
                self._registry.disconnect(agent.session, tracked.typing_adapter)

    def _dismiss(self, tracked: TrackedPane) -> None:
        if tracked.placeholder:
            self._registry.end(tracked.placeholder)
        self._take_placeholder(tracked)

    def _take_placeholder(self, tracked: TrackedPane) -> Session | None:
        """Gives the pane's placeholder, which will never be resumed, and leaves the pane without one."""
        placeholder = tracked.placeholder
        tracked.placeholder = None
        if placeholder:
            self._registry.forget(placeholder)
        return placeholder

    def _follow_name(self, session: Session, name: str, earlier_name: str | None) -> None:
        agent = session.agent
        identity = (session.harness, session.id)
        is_news = identity in self._ahead_of_their_panes or earlier_name not in (None, name)
        self._ahead_of_their_panes.discard(identity)
        if name and is_news and agent and agent.named_by in _FOLLOWS_THE_PANE and agent.name != name:
            try:
                self._registry.claim(agent, parse_name(name), take_over=True)
            except TransitError as error:
                logger.warning("%s keeps its name: %s", agent.name, error.message)

    def _give_push(self, tracked: TrackedPane, session: Session) -> None:
        """Gives a session that has no adapter a typing adapter, or the line if its harness would act on a body."""
        if tracked.line_typer:
            return
        spec = self._harnesses.spec(session.harness)
        if spec and spec.acts_on_typed_text and not tracked.tool_server_pid:
            self._look_for_tool_server(tracked)
        if tracked.tool_server_pid and tracked.typing_adapter:
            self._registry.disconnect(session, tracked.typing_adapter)
            tracked.typing_adapter = None
        if session.agent and session.agent.adapter:
            tracked.adapter_seen_at = time.monotonic()
            return
        may_type = self._types_for_natives or not spec or not spec.has_adapter or spec.pulls
        has_lost_adapter = time.monotonic() - tracked.adapter_seen_at > _RECONNECT_SECONDS
        if not may_type or not (session is tracked.placeholder or session.pulls or has_lost_adapter):
            return
        if tracked.tool_server_pid:
            self._give_line(tracked, session, tracked.tool_server_pid)
        elif not tracked.is_starting:
            self._give_typing_adapter(tracked, session)

    def _look_for_tool_server(self, tracked: TrackedPane) -> None:
        if tracked.shell_pid:
            tracked.tool_server_pid, tracked.is_starting = survey(tracked.shell_pid, self._harnesses)
        connected = (pid for pid, pane_id in self._tool_servers.items() if pane_id in tracked.pane_ids)
        tracked.tool_server_pid = next(connected, tracked.tool_server_pid)

    def _give_line(self, tracked: TrackedPane, session: Session, tool_server_pid: int) -> None:
        def has_tools() -> bool:
            return is_handshake_over(self._folder, tool_server_pid, since=0) is not False

        pane = FallbackLinePane(self._fallback, tracked)
        tracked.line_typer = LineTyper(session, pane, self._registry, self._mail, has_tools)

    def _give_typing_adapter(self, tracked: TrackedPane, session: Session) -> None:
        def queue() -> DeliveryQueue:
            assert session.agent
            return self._router.queue(session.agent)

        tracked.typing_adapter = TypingAdapter(self._fallback, tracked.pane, queue, self._typing_log)
        self._registry.connect(session, tracked.typing_adapter)


def _stop_line(tracked: TrackedPane) -> None:
    if tracked.line_typer:
        tracked.line_typer.stop()
        tracked.line_typer = None


def _problem_of(tracked: TrackedPane) -> str | None:
    if tracked.line_typer:
        return tracked.line_typer.problem()
    pane = tracked.pane
    agent = tracked.placeholder.agent if tracked.placeholder else None
    if tracked.typing_adapter and tracked.typing_adapter.was_held_by_draft(_DRAFT_REPORT_SECONDS):
        return f"Mail waits because Herdr's pane {pane.pane_id} shows unsent text in its prompt; send or clear that."
    if agent and not agent.adapter and not tracked.is_starting:
        return (
            f"Mail for {agent.name} waits, because {pane.harness} runs in Herdr's pane {pane.pane_id} without its "
            f"adapter and delivery_mode is require; run `transit install {pane.harness}` and restart it, "
            "or set TRANSIT_DELIVERY_MODE=prefer for the daemon."
        )
    return None
