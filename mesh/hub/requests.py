"""Runs the timers of requests. Every hub process does, and the ledger sees to it that each notice is made once."""

from datetime import timedelta

from django.utils import timezone

from mesh.hub.app import hub
from mesh.ledger.delivery import stalls

TICK_SECONDS = 1
_OUTAGE = timedelta(seconds=5)


class RequestTimers:
    """Checks the requests that are due, and notices this process's own outages, which are no recipient's fault."""

    def __init__(self) -> None:
        self._up_since = self._last_worked_at = timezone.now()

    async def tick(self) -> None:
        more = await hub.read(stalls.is_any_due)
        self._note_work()
        if more:
            await hub.pushed.save()  # A request that an adapter has is not withdrawn at its deadline.
        while more:
            more = await hub.write(stalls.check_some, self._up_since)
            self._note_work()

    def _note_work(self) -> None:
        now = timezone.now()
        if now - self._last_worked_at > _OUTAGE:
            self._up_since = now
        self._last_worked_at = now
