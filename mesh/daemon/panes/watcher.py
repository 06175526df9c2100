"""Agents in a multiplexer's panes. A pane's agent has a stand-in session, until one of its own registers."""

import asyncio
import logging
import time
from collections.abc import Sequence
from itertools import takewhile

from mesh.client.folder import DataFolder
from mesh.daemon.delivery.queue import Mailbox
from mesh.daemon.delivery.router import Post
from mesh.daemon.panes.matching import Seat, Seats
from mesh.daemon.panes.typing_adapter import Typed, Typist
from mesh.daemon.sessions.model import LocalAgent, Session
from mesh.daemon.sessions.processes import NATIVE_HARNESSES, Ancestor, is_panes_own
from mesh.daemon.sessions.registry import Arrival, Registry
from mesh.daemon.spool.database import Spool
from mesh.protocol.addresses import parse_name
from mesh.protocol.errors import TransitError
from mesh.protocol.fallback import Fallback, NoAnswer, Pane
from mesh.runtime.tasks import as_transit_error

logger = logging.getLogger(__name__)

_POLL_SECONDS = 2
_RECONNECT_SECONDS = 6  # an adapter that has lost its daemon is back within this time
_DRAFT_REPORT_SECONDS = 10
_FOLLOWS_THE_PANE = ("auto", "herdr", "claim")


class Panes:
    def __init__(
        self, fallback: Fallback, delivery_mode: str, folder: DataFolder, spool: Spool, registry: Registry, post: Post
    ) -> None:
        self._fallback, self._registry, self._post = fallback, registry, post
        self._types_for_natives = delivery_mode == "prefer"
        self._seats, self._typed = Seats(folder, registry), Typed(spool)
        self._ahead_of_their_panes: set[tuple[str, str]] = set()
        self._problem: str | None = None
        self._refreshing = asyncio.Lock()

    async def run(self) -> None:
        while True:
            try:
                await self._refresh()
            except Exception as failure:
                self._problem = as_transit_error(failure).message
            await asyncio.sleep(_POLL_SECONDS)

    async def agent_in(self, pane_id: str, ancestors: list[Ancestor]) -> LocalAgent | None:
        """The pane's agent, unless the caller is a second harness started inside it."""
        pane_id, shell_pid = await self._fallback.locate(pane_id)
        if not self._seats.at(pane_id):
            await self._refresh()
        seat = self._seats.at(pane_id)
        if not (seat and seat.stand_in and seat.stand_in.is_live):
            return None
        inside = list(takewhile(lambda ancestor: ancestor.process.pid != shell_pid, ancestors))
        if shell_pid and len(inside) == len(ancestors):
            return None  # the id is from another server's pane, or a shared process has carried it here
        return seat.stand_in.agent if is_panes_own(seat.pane.harness, ancestors[: len(inside) + 1]) else None

    def place(self, arrival: Arrival, ancestors: list[Ancestor]) -> Arrival:
        """A native session takes over from its pane's stand-in. `ancestors` are those above its process."""
        assert arrival.process
        origin = self._seats.origin(arrival.harness, arrival.process, ancestors)
        earlier = self._registry.find(arrival.harness, arrival.id) or arrival.replaces
        if origin.pane_id and any(each is not earlier for each in self._registry.in_process(arrival.process)):
            return arrival  # the pane's name is that of the first session there
        arrival = arrival._replace(pane_id=origin.pane_id)
        names = [arrival.asked_name, arrival.pinned_name, earlier.agent.name if earlier and earlier.agent else ""]
        seats = self._seats.candidates(arrival.harness, origin, names, arrival.cwd)
        if not origin.pane_id:
            free = [(seat, seat.stand_in.agent) for seat in seats if seat.stand_in and seat.stand_in.agent]
            seats = [seat for seat, agent in free if agent.name in names] or [seat for seat, _ in free]
        if origin.pane_id and not seats and not earlier:
            self._ahead_of_their_panes.add((arrival.harness, arrival.id))
        if len(seats) != 1:
            return arrival
        stand_in = self._dismiss(seats[0])
        # Any other name is a role, which the session gets only by asking for it, or through its pin or its pane.
        if stand_in and stand_in.agent and stand_in.agent.named_by in ("auto", "operator") and not earlier:
            arrival = arrival._replace(replaces=stand_in)
        return arrival._replace(pane_name=seats[0].pane.name)

    async def rename(self, agent: LocalAgent, name: str) -> None:
        for seat in self._seats.all():
            if seat.stand_in and seat.stand_in is agent.session:
                await self._refresh()  # the pane may have moved
                await self._fallback.rename(seat.pane, name)

    def problems(self) -> list[str]:
        return [problem for problem in (self._problem, *map(_problem_of, self._seats.all())) if problem]

    async def _refresh(self) -> None:
        async with self._refreshing:
            try:
                panes = await self._fallback.panes()
            except NoAnswer as silence:
                self._problem = f"{silence}; restart it."
                return
            self._problem = None
            earlier_names = {seat: seat.pane.name for seat in self._seats.all()}
            await self._reseat(panes)
            natives = self._seats.natives()
            for seat in self._seats.all():
                if session := self._occupant(seat, natives.get(seat, [])):
                    self._follow_name(session, seat.pane.name, earlier_names.get(seat))
                    self._give_typist(seat, session)

    async def _reseat(self, panes: Sequence[Pane]) -> None:
        seats = self._seats.by_session_id
        for session_id in seats.keys() - {pane.session_id for pane in panes}:
            self._leave(seats.pop(session_id))
        for pane in panes:
            seat = seats.setdefault(pane.session_id, Seat(pane))
            seat.pane = pane
            seat.pane_ids.add(pane.pane_id)
        for former_id in self._seats.unknown_pane_ids():
            if moved := self._seats.at((await self._fallback.locate(former_id)).pane_id):
                moved.pane_ids.add(former_id)

    def _occupant(self, seat: Seat, natives: list[Session]) -> Session | None:
        """The session that the pane shows, where that can be told."""
        if natives:
            self._dismiss(seat)
            return natives[0] if self._seats.is_surely_in(seat, natives) else None
        if not (seat.stand_in and seat.stand_in.is_live):
            seat.stand_in = self._register(seat.pane)
        seat.stand_in.pane_id = seat.pane.pane_id
        self._registry.report(seat.stand_in, seat.pane.status, seat.pane.title)
        return seat.stand_in

    def _register(self, pane: Pane) -> Session:
        arrival = Arrival(pane.harness, pane.session_id, None, pane.cwd, pane.title, pane.status, pane_id=pane.pane_id)
        arrival = arrival._replace(pinned_name=self._seats.pin(pane), pane_name=pane.name)
        session, warning = self._registry.register(arrival)
        if warning:
            logger.warning("Pane %s: %s", pane.pane_id, warning)
        return session

    def _leave(self, seat: Seat) -> None:
        if seat.pane.name:
            self._dismiss(seat)  # Herdr has cleared the name, and the next agent there must not inherit its mail
        elif seat.stand_in:
            self._registry.end(seat.stand_in)
        for agent in self._registry.present():
            if seat.typist and agent.session:
                self._registry.disconnect(agent.session, seat.typist)

    def _dismiss(self, seat: Seat) -> Session | None:
        stand_in, seat.stand_in = seat.stand_in, None
        if stand_in:
            self._registry.end(stand_in)
            self._registry.forget(stand_in)
        return stand_in

    def _follow_name(self, session: Session, name: str, earlier_name: str | None) -> None:
        agent, key = session.agent, (session.harness, session.id)
        is_news = key in self._ahead_of_their_panes or earlier_name not in (None, name)
        self._ahead_of_their_panes.discard(key)
        if name and is_news and agent and agent.named_by in _FOLLOWS_THE_PANE and agent.name != name:
            try:
                self._registry.claim(agent, parse_name(name), take_over=True)
            except TransitError as refusal:
                logger.warning("%s keeps its name: %s", agent.name, refusal.message)

    def _give_typist(self, seat: Seat, session: Session) -> None:
        def mailbox() -> Mailbox:
            assert session.agent
            return self._post.mailbox(session.agent)

        if session.agent and session.agent.adapter:
            seat.adapter_seen_at = time.monotonic()
            return
        may_type = self._types_for_natives or session.harness not in NATIVE_HARNESSES
        if may_type and (session is seat.stand_in or time.monotonic() - seat.adapter_seen_at > _RECONNECT_SECONDS):
            seat.typist = Typist(self._fallback, seat.pane, mailbox, self._typed)
            self._registry.connect(session, seat.typist)


def _problem_of(seat: Seat) -> str | None:
    pane, agent = seat.pane, seat.stand_in and seat.stand_in.agent
    if seat.typist and seat.typist.was_held_by_draft(_DRAFT_REPORT_SECONDS):
        return f"Mail waits because Herdr's pane {pane.pane_id} shows unsent text in its prompt; send or clear that."
    if agent and not agent.adapter:
        return (
            f"Mail for {agent.name} waits, because {pane.harness} runs in Herdr's pane {pane.pane_id} without its "
            f"adapter and delivery_mode is require; run `transit install {pane.harness}` and restart it, "
            "or set TRANSIT_DELIVERY_MODE=prefer for the daemon."
        )
    return None
