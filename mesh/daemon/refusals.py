"""What an adapter has refused for now, and which deliveries would overtake it."""

import time
from collections.abc import Callable

from mesh.protocol import limits, wire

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
        # `Post` keeps the order of those that took the short cut, which have no seq. Reminders have no order.
        if delivery.seq and not delivery.redelivery:
            self._unheard.pop(delivery.id, None)
            self._unheard[delivery.id] = delivery.seq

    def _forget_stale(self) -> None:
        """A link that is slower than this has been dropped, and a new one starts from the ledger."""
        if self._clock() > self._paused_until + limits.SILENCE_SECONDS:
            self._unheard.clear()
