"""Agents in a multiplexer's panes. A pane's agent has a stand-in session, until one of its own registers."""

import asyncio
import logging
import time
from dataclasses import dataclass, field
from itertools import takewhile

from mesh.client.folder import DataFolder
from mesh.client.pins import pinned_name
from mesh.daemon.agents import LocalAgent, Session
from mesh.daemon.mailbox import Mailbox
from mesh.daemon.nesting import NATIVE_HARNESSES, is_panes_own
from mesh.daemon.post import Post
from mesh.daemon.processes import Ancestor, Process, ancestry
from mesh.daemon.registry import Arrival, Registry
from mesh.daemon.spool import Spool
from mesh.daemon.typist import Typed, Typist
from mesh.protocol.addresses import parse_name
from mesh.protocol.errors import TransitError
from mesh.protocol.fallback import Fallback, NoAnswer, Pane
from mesh.runtime.tasks import as_refusal

logger = logging.getLogger(__name__)

_POLL_SECONDS = 2
_RECONNECT_SECONDS = 6  # an adapter that has lost its daemon is back within this time
_DRAFT_REPORT_SECONDS = 10
_FOLLOWS_THE_PANE = ("auto", "herdr", "claim")


@dataclass(eq=False)
class _Seat:
    """A pane's agent, from the first time it is listed to the last."""

    pane: Pane
    pane_ids: set[str] = field(default_factory=set)  # all that it has had
    stand_in: Session | None = None
    typist: Typist | None = None
    adapter_seen_at: float = field(default_factory=time.monotonic)


class Panes:
    def __init__(
        self, fallback: Fallback, delivery_mode: str, folder: DataFolder, spool: Spool, registry: Registry, post: Post
    ) -> None:
        self._fallback, self._folder, self._registry, self._post = fallback, folder, registry, post
        self._types_for_natives = delivery_mode == "prefer"
        self._typed = Typed(spool)
        self._seats: dict[str, _Seat] = {}
        self._homes: dict[Process, str] = {}  # the pane in which a native session's process is the agent
        self._ahead_of_their_panes: set[tuple[str, str]] = set()
        self._problem: str | None = None
        self._refreshing = asyncio.Lock()

    async def run(self) -> None:
        while True:
            try:
                await self._refresh()
            except Exception as failure:
                as_refusal(failure)
            await asyncio.sleep(_POLL_SECONDS)

    async def agent_in(self, pane_id: str, ancestors: list[Ancestor]) -> LocalAgent | None:
        """The pane's agent, unless the caller is a second harness started inside it."""
        pane_id, shell_pid = await self._fallback.locate(pane_id)
        if not self._seat_at(pane_id):
            await self._refresh()
        seat = self._seat_at(pane_id)
        if not (seat and seat.stand_in and seat.stand_in.is_live):
            return None
        inside = list(takewhile(lambda ancestor: ancestor.process.pid != shell_pid, ancestors))
        if shell_pid and len(inside) == len(ancestors):
            return None  # the id is from another server's pane, or a shared process has carried it here
        return seat.stand_in.agent if is_panes_own(seat.pane.harness, ancestors[: len(inside) + 1]) else None

    def place(self, arrival: Arrival, ancestors: list[Ancestor]) -> Arrival:
        """A native session takes over from its pane's stand-in. `ancestors` are those above its process."""
        if not arrival.process or not (pane_id := self._pane_of(arrival.process, ancestors)):
            return arrival
        if any(
            each.id != arrival.id and each is not arrival.replaces
            for each in self._registry.in_process(arrival.process)
        ):
            return arrival  # the pane's name is that of the first session there
        seat = self._seat_at(pane_id)
        if not seat:
            if not (arrival.replaces or self._registry.find(arrival.harness, arrival.id)):
                self._ahead_of_their_panes.add((arrival.harness, arrival.id))
            return arrival._replace(pane_id=pane_id)
        if seat.pane.harness != arrival.harness:
            return arrival
        stand_in, seat.stand_in = seat.stand_in, None
        if stand_in:
            self._retire(stand_in)
        # Any other name is a role, which the session gets only by asking for it, or through its pin or its pane.
        if stand_in and stand_in.agent and stand_in.agent.named_by in ("auto", "operator") and not arrival.replaces:
            arrival = arrival._replace(replaces=stand_in)
        return arrival._replace(pane_id=pane_id, pane_name=seat.pane.name)

    async def rename(self, agent: LocalAgent, name: str) -> None:
        if any(seat.stand_in and seat.stand_in is agent.session for seat in self._seats.values()):
            await self._refresh()  # the pane may have moved
        for seat in list(self._seats.values()):
            if seat.stand_in and seat.stand_in is agent.session:
                await self._fallback.rename(seat.pane, name)

    def problems(self) -> list[str]:
        found = [problem for seat in self._seats.values() if (problem := _problem_of(seat))]
        return [f"{self._problem}; restart it.", *found] if self._problem else found

    async def _refresh(self) -> None:
        async with self._refreshing:
            try:
                panes = {pane.session_id: pane for pane in await self._fallback.panes()}
            except NoAnswer as silence:
                self._problem = str(silence)
                return
            self._problem = None
            earlier_names = {session_id: seat.pane.name for session_id, seat in self._seats.items()}
            for session_id in self._seats.keys() - panes.keys():
                self._leave(self._seats.pop(session_id))
            for session_id, pane in panes.items():
                seat = self._seats.setdefault(session_id, _Seat(pane))
                seat.pane = pane
                seat.pane_ids.add(pane.pane_id)
            await self._find_moved_panes()
            natives = self._natives() if panes else {}
            for session_id, seat in self._seats.items():
                self._attend(seat, natives.get(seat, []), earlier_names.get(session_id))

    def _attend(self, seat: _Seat, natives: list[Session], earlier_name: str | None) -> None:
        pane = seat.pane
        if natives:
            stand_in, seat.stand_in = seat.stand_in, None
            if stand_in:
                self._retire(stand_in)
        elif not (seat.stand_in and seat.stand_in.is_live):
            seat.stand_in = self._register(pane)
        if seat.stand_in:
            seat.stand_in.pane_id = pane.pane_id
            self._registry.report(seat.stand_in, pane.status, pane.title)
        if len(natives) > 1:
            return  # there is no telling which of them the pane shows
        session = seat.stand_in or natives[0]
        is_new = (session.harness, session.id) in self._ahead_of_their_panes
        self._ahead_of_their_panes.discard((session.harness, session.id))
        if pane.name and (is_new or earlier_name not in (None, pane.name)):
            self._follow_name(session, pane.name)
        self._give_typist(seat, session)

    def _register(self, pane: Pane) -> Session:
        pin = pinned_name(self._folder, pane.cwd) or ""
        arrival = Arrival(pane.harness, pane.session_id, None, pane.cwd, pane.title, pane.status, pinned_name=pin)
        session, warning = self._registry.register(arrival._replace(pane_id=pane.pane_id, pane_name=pane.name))
        if warning:
            logger.warning("Pane %s: %s", pane.pane_id, warning)
        return session

    def _leave(self, seat: _Seat) -> None:
        """Herdr clears a name when its agent ends. The next agent there must not inherit that name's mail."""
        if seat.stand_in and seat.pane.name:
            self._retire(seat.stand_in)
        elif seat.stand_in:
            self._registry.end(seat.stand_in)
        for agent in self._registry.present():
            if seat.typist and agent.session and agent.mailbox and agent.mailbox.adapter is seat.typist:
                self._registry.disconnect(agent.session, seat.typist)

    def _retire(self, stand_in: Session) -> None:
        self._registry.end(stand_in)
        self._registry.forget(stand_in)

    def _follow_name(self, session: Session, name: str) -> None:
        agent = session.agent
        if agent and agent.named_by in _FOLLOWS_THE_PANE and agent.name != name:
            try:
                self._registry.claim(agent, parse_name(name), take_over=True)
            except TransitError as refusal:
                logger.warning("%s keeps its name: %s", agent.name, refusal.message)

    def _give_typist(self, seat: _Seat, session: Session) -> None:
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

    def _natives(self) -> dict[_Seat, list[Session]]:
        """The live sessions that have registered themselves, by their panes."""
        sessions = [agent.session for agent in self._registry.present() if agent.session]
        known, self._homes = self._homes, {}
        natives: dict[_Seat, list[Session]] = {}
        for session in sessions:
            if process := session.process:
                home = known[process] if process in known else self._pane_of(process, ancestry(process.pid)[1:])
                self._homes[process] = home
                if (seat := self._seat_at(home)) and seat.pane.harness == session.harness:
                    natives.setdefault(seat, []).append(session)
        return natives

    async def _find_moved_panes(self) -> None:
        """A process knows its pane by the id it started with, which this daemon may never have seen."""
        if self._seats:
            self._natives()
            for former_id in {home for home in self._homes.values() if home and not self._seat_at(home)}:
                if seat := self._seat_at((await self._fallback.locate(former_id)).pane_id):
                    seat.pane_ids.add(former_id)

    def _pane_of(self, process: Process, ancestors: list[Ancestor]) -> str:
        """Empty for a session that another one started, and for one that is in no pane."""
        pane_id = process.variable("HERDR_PANE_ID")
        above = (each.process for each in ancestors if self._registry.in_process(each.process))
        return "" if not pane_id or any(each.variable("HERDR_PANE_ID") == pane_id for each in above) else pane_id

    def _seat_at(self, pane_id: str) -> _Seat | None:
        seats = [seat for seat in self._seats.values() if pane_id in seat.pane_ids]
        return max(seats, key=lambda seat: seat.pane.pane_id == pane_id, default=None)


def _problem_of(seat: _Seat) -> str | None:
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
