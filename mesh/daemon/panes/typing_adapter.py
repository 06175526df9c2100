"""The adapter of an agent that is reached by typing into its pane."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Callable

from mesh.daemon.delivery.queue import Mailbox
from mesh.daemon.spool.database import Spool
from mesh.protocol import wire
from mesh.protocol.fallback import Fallback, NotInjected, Pane
from mesh.runtime.tasks import Tasks, as_transit_error

_REMEMBERED = 256


class Typed:
    """What was typed lately. The hub delivers again whatever a crash kept it from hearing of."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._is_certain: dict[str, bool] = json.loads(spool.fact("typed") or "{}")

    def is_certain(self, key: str) -> bool:
        return self._is_certain.get(key) is True

    def is_in_doubt(self, key: str) -> bool:
        return self._is_certain.get(key) is False

    async def begin(self, key: str) -> None:
        self._is_certain[key] = False
        await self._save()

    async def finish(self, key: str) -> None:
        self._is_certain[key] = True
        await self._save()

    async def cancel(self, key: str) -> None:
        if self._is_certain.pop(key, None) is not None:
            await self._save()

    async def _save(self) -> None:
        self._is_certain = dict(list(self._is_certain.items())[-_REMEMBERED:])
        self._spool.defer("INSERT OR REPLACE INTO facts VALUES ('typed', ?)", json.dumps(self._is_certain))
        await self._spool.flush()


class Typist:
    """Types one envelope at a time. `mailbox` is asked anew each time, since a session can become another agent."""

    def __init__(self, fallback: Fallback, pane: Pane, mailbox: Callable[[], Mailbox], typed: Typed) -> None:
        self.harness = fallback.name
        self._fallback, self._pane, self._mailbox, self._typed = fallback, pane, mailbox, typed
        self._waiting: deque[wire.Deliver] = deque()
        self._has_work = asyncio.Event()
        self._held_by_draft_at: float | None = None
        self._tasks = Tasks()
        self._tasks.start(self._run())

    def push(self, delivery: wire.Deliver) -> None:
        self._waiting.append(delivery)
        self._has_work.set()

    def hang_up(self) -> None:
        self._tasks.cancel()

    def was_held_by_draft(self, within_seconds: float) -> bool:
        return self._held_by_draft_at is not None and time.monotonic() - self._held_by_draft_at < within_seconds

    async def _run(self) -> None:
        while await self._has_work.wait():
            self._has_work.clear()
            while self._waiting:
                await self._deliver(self._waiting.popleft())

    async def _deliver(self, delivery: wire.Deliver) -> None:
        try:
            await self._type_once(delivery)
        except NotInjected as refusal:
            self._refuse(delivery, refusal.code)
        except Exception as failure:
            self._refuse(delivery, as_transit_error(failure).code)
        else:
            self._held_by_draft_at = None
            self._mailbox().acknowledge(delivery.id)

    async def _type_once(self, delivery: wire.Deliver) -> None:
        key = f"{self._pane.session_id} {delivery.id} {delivery.redelivery}"
        if self._typed.is_certain(key):
            return
        pane = await self._fallback.check_ready(self._pane)
        if not (self._typed.is_in_doubt(key) and await self._fallback.shows(pane, delivery.id)):
            await self._typed.begin(key)
            try:
                await self._fallback.inject(pane, delivery.envelope)
            except NotInjected:
                await self._typed.cancel(key)
                raise
        await self._typed.finish(key)

    def _refuse(self, delivery: wire.Deliver, code: str) -> None:
        self._held_by_draft_at = time.monotonic() if code == "draft_busy" else None
        self._mailbox().refuse(delivery.id, code, retryable=True)
        while self._waiting:  # none may overtake it
            self._mailbox().refuse(self._waiting.popleft().id, "hold", retryable=True)
