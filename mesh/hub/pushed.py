"""Records in the ledger which deliveries are with an adapter, since their senders can no longer take those back."""

import asyncio
import functools
from collections.abc import Callable

from mesh.hub.writer import Work
from mesh.ledger.delivery import receipts
from mesh.runtime.tasks import settle

# Most deliveries are acknowledged sooner than this, and so cost no write.
SAVE_SECONDS = 0.5


class PushedDeliveries:
    """Collects the pushes that have no receipt yet, and saves them shortly, or at once for whoever must know."""

    def __init__(self, submit: Callable[[Work, Callable[[object], object]], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._submit = submit
        self._unsaved: set[tuple[int, str]] = set()
        self._timer: asyncio.TimerHandle | None = None

    def add(self, agent_pk: int, id: str) -> None:
        self._unsaved.add((agent_pk, id))
        if not self._timer:
            self._timer = self._loop.call_later(SAVE_SECONDS, self._save, lambda outcome: None)

    def discard(self, agent_pk: int, id: str) -> None:
        self._unsaved.discard((agent_pk, id))

    async def save(self) -> None:
        saved = self._loop.create_future()
        self._save(functools.partial(settle, saved))
        await saved

    def _save(self, done: Callable[[object], object]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        unsaved, self._unsaved = self._unsaved, set()
        if unsaved:
            self._submit(functools.partial(receipts.record_pushes, unsaved), done)
        else:
            done(None)
