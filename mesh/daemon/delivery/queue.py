"""What is on its way into one agent's session."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from mesh.protocol import limits, wire

_REMEMBERED = 4096


class Adapter(Protocol):
    harness: str

    def push(self, delivery: wire.Deliver) -> None: ...
    def hang_up(self) -> None: ...


class Wait(NamedTuple):
    after: int | None
    reply_to: str | None

    def is_for(self, reply_to: str | None, seq: int) -> bool:
        is_later = self.after is None or not seq or seq > self.after
        return is_later and self.reply_to in (None, reply_to)


class DeliveryQueue:
    """It gives the adapter each `(id, redelivery)` once, whether that comes from the hub, the short cut or both."""

    def __init__(
        self, answer: Callable[[wire.DeliverAck | wire.DeliverNak], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._clock = clock
        self.answer = answer
        self.adapter: Adapter | None = None
        self.outstanding: dict[str, wire.Deliver] = {}
        self._injected: dict[tuple[str, int], None] = {}
        self._waits: list[Wait] = []
        self._parked: dict[str, wire.Deliver] = {}
        self._refusals = Refusals(self._clock)
        self._has_gap = False  # something was refused from among the outstanding

    def attach(self, adapter: Adapter | None, hub_redelivers: bool = True) -> None:
        self.adapter, self._refusals = adapter, Refusals(self._clock)
        if adapter:
            unacknowledged, self.outstanding, self._parked = self.outstanding, {}, {}
            for delivery in () if hub_redelivers or self._has_gap else unacknowledged.values():
                self.deliver(delivery)

    def can_push(self) -> bool:
        has_room = len(self.outstanding) < limits.DELIVERY_WINDOW
        return bool(self.adapter) and has_room and not self._parked and not self._refusals.is_pausing

    def is_awaited(self, reply_to: str | None, seq: int = 0) -> bool:
        """A message that the hub has yet to number has no seq."""
        return any(wait.is_for(reply_to, seq) for wait in self._waits)

    def deliver(self, delivery: wire.Deliver) -> None:
        pushed = self.outstanding.get(delivery.id)
        if (delivery.id, delivery.redelivery) in self._injected:
            self.answer(wire.DeliverAck(delivery.id, redelivery=delivery.redelivery))
        elif not self.adapter or (pushed and pushed.redelivery == delivery.redelivery):
            return
        elif self._refusals.holds_back(delivery):
            self.answer(wire.DeliverNak(delivery.id, code="hold"))
        elif self._parked or self.is_awaited(delivery.reply_to, delivery.seq):
            self._parked[delivery.id] = delivery
        else:
            self.push(delivery)

    def push(self, delivery: wire.Deliver) -> None:
        if self.adapter:
            self._has_gap &= bool(self.outstanding)
            self.outstanding[delivery.id] = delivery
            self.adapter.push(delivery)

    def acknowledge(self, id: str) -> None:
        if delivery := self.outstanding.pop(id, None):
            self._count_as_injected(id, delivery.redelivery)

    def refuse(self, id: str, code: str, retryable: bool) -> None:
        if delivery := self.outstanding.pop(id, None):
            if retryable:
                self._refusals.add(delivery)
                self._has_gap = True
            self.answer(wire.DeliverNak(id, code=code[:64], retryable=retryable))

    @contextlib.contextmanager
    def awaiting(self, wait: Wait) -> Iterator[None]:
        """Holds back what a `wait_for_message` is about to return. Whatever it does not return is then pushed."""
        self._waits.append(wait)
        try:
            yield
        finally:
            self._waits.remove(wait)
            parked, self._parked = self._parked, {}
            for delivery in parked.values():
                self.deliver(delivery)

    def returned_by_wait(self, id: str, is_queued: bool) -> None:
        if parked := self._parked.pop(id, None):
            self._count_as_injected(id, parked.redelivery)
        elif is_queued:
            self._count_as_injected(id, 0)

    def _count_as_injected(self, id: str, redelivery: int) -> None:
        self._injected[id, redelivery] = None
        if len(self._injected) > _REMEMBERED:
            del self._injected[next(iter(self._injected))]
        self.answer(wire.DeliverAck(id, redelivery=redelivery))


PAUSE_SECONDS = 0.9  # shorter than any retry delay


class Refusals:
    """Until the hub hears of a refusal it sends what follows, and a slow link can bring that at any time."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._paused_until = clock, 0.0
        self._unheard: dict[str, int] = {}  # the seq of each, in the order in which the hub was told

    @property
    def is_pausing(self) -> bool:
        return self._clock() < self._paused_until

    def add(self, delivery: wire.Deliver) -> None:
        self._forget_stale()
        self._paused_until = self._clock() + PAUSE_SECONDS
        self._remember(delivery)

    def holds_back(self, delivery: wire.Deliver) -> bool:
        """If so, the caller must hand it back to the hub."""
        self._forget_stale()
        if not self.is_pausing and delivery.id in self._unheard:
            # It has come again, so the hub has heard of it and of all before it, and keeps those in order itself.
            ids = list(self._unheard)
            self._unheard = {id: self._unheard[id] for id in ids[ids.index(delivery.id) + 1 :]}
        is_held = self.is_pausing or any(seq < delivery.seq for seq in self._unheard.values())
        if is_held:
            self._remember(delivery)
        return is_held

    def _remember(self, delivery: wire.Deliver) -> None:
        # `DeliveryRouter` keeps the order of those that took the short cut, which have no seq. Reminders have no order.
        if delivery.seq and not delivery.redelivery:
            self._unheard.pop(delivery.id, None)
            self._unheard[delivery.id] = delivery.seq

    def _forget_stale(self) -> None:
        """A link that is slower than this has been dropped, and a new one starts from the ledger."""
        if self._clock() > self._paused_until + limits.SILENCE_SECONDS:
            self._unheard.clear()
