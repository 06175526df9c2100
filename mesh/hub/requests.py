"""Runs the timers of requests. Every hub process does, and the ledger sees to it that each notice is made once."""

import asyncio
from datetime import timedelta
from typing import NoReturn

from django.utils import timezone

from mesh.hub.app import Hub
from mesh.hub.wakeups.subscriptions import wait_for
from mesh.ledger.db import wakeups
from mesh.ledger.delivery import stalls
from mesh.runtime.tasks import log_unexpected

_TICK_SECONDS = 1
_SWEEP_SECONDS = 10  # With no request open, it looks this often in case a wake-up was lost.
_OUTAGE = timedelta(seconds=5)


class RequestTimers:
    """Checks the requests that are due, and notices this process's own outages, which are no recipient's fault."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._up_since = self._last_worked_at = timezone.now()

    async def run(self) -> NoReturn:
        with self._hub.wakeups.watching(wakeups.REQUESTS) as opened:
            while True:
                await asyncio.sleep(_TICK_SECONDS)
                try:
                    await self._tick(opened)
                except Exception as failure:
                    log_unexpected(failure)

    async def _tick(self, opened: asyncio.Event) -> None:
        next_check = await self._hub.read(stalls.next_check)
        self._note_work()
        if not next_check:
            await wait_for(opened, _SWEEP_SECONDS)
            # The rest was no outage, but any time beyond it was.
            self._last_worked_at = min(timezone.now(), self._last_worked_at + timedelta(seconds=_SWEEP_SECONDS))
        elif next_check <= timezone.now():
            await self._check_due()

    async def _check_due(self) -> None:
        await self._hub.pushed.save()  # A request that an adapter has is not withdrawn at its deadline.
        more = True
        while more:
            more = await self._hub.write(stalls.check_some, self._up_since)
            self._note_work()

    def _note_work(self) -> None:
        now = timezone.now()
        if now - self._last_worked_at > _OUTAGE:
            self._up_since = now
        self._last_worked_at = now
