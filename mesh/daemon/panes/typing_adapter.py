"""The adapter of an agent that is reached by typing into its pane."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Callable

from mesh.daemon.delivery.queue import DeliveryQueue
from mesh.daemon.spool.database import Spool
from mesh.protocol.adapters.fallback import Fallback, NotInjected, Pane
from mesh.protocol.sockets import wire
from mesh.runtime.tasks import Tasks, as_transit_error

_REMEMBERED = 256


class TypingLog:
    """Records what was typed lately, so that a delivery which comes again after a crash is not typed twice."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._is_certain: dict[str, bool] = json.loads(spool.fact("typed") or "{}")

    def is_certain(self, mark: str) -> bool:
        return self._is_certain.get(mark) is True

    def is_in_doubt(self, mark: str) -> bool:
        return self._is_certain.get(mark) is False

    async def begin(self, mark: str) -> None:
        self._is_certain[mark] = False
        await self._save()

    async def finish(self, mark: str) -> None:
        self._is_certain[mark] = True
        await self._save()

    async def cancel(self, mark: str) -> None:
        if self._is_certain.pop(mark, None) is not None:
            await self._save()

    async def _save(self) -> None:
        self._is_certain = dict(list(self._is_certain.items())[-_REMEMBERED:])
        self._spool.set_fact("typed", json.dumps(self._is_certain))
        await self._spool.flush()


class TypingAdapter:
    """Types one envelope at a time. `queue` is asked anew each time, since a session can become another agent."""

    keeps_quiet = False

    def __init__(self, fallback: Fallback, pane: Pane, queue: Callable[[], DeliveryQueue], log: TypingLog) -> None:
        self.harness = fallback.name
        self._fallback = fallback
        self._pane = pane
        self._queue = queue
        self._log = log
        self._waiting: deque[wire.Deliver] = deque()
        self._has_work = asyncio.Event()
        self._held_by_draft_at: float | None = None
        self._tasks = Tasks()
        self._tasks.keep_running(self._run)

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
            self._queue().acknowledge(delivery.id)

    async def _type_once(self, delivery: wire.Deliver) -> None:
        mark = f"{self._pane.session_id} {delivery.id} {delivery.redelivery}"
        if self._log.is_certain(mark):
            return
        pane = await self._fallback.check_ready(self._pane)
        if not (self._log.is_in_doubt(mark) and await self._fallback.shows(pane, delivery.id)):
            await self._log.begin(mark)
            try:
                await self._fallback.inject(pane, delivery.envelope)
            except NotInjected as refusal:
                if not refusal.was_typed:
                    await self._log.cancel(mark)
                raise
        await self._log.finish(mark)

    def _refuse(self, delivery: wire.Deliver, code: str) -> None:
        self._held_by_draft_at = time.monotonic() if code == "draft_busy" else None
        self._queue().refuse(delivery.id, code, retryable=True)
        while self._waiting:  # None of these may overtake it.
            self._queue().refuse(self._waiting.popleft().id, "hold", retryable=True)
