"""What the parts of one hub process share."""

import asyncio
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

from django.conf import settings
from django.db import connection

from mesh.hub.pushed import PushedDeliveries
from mesh.hub.wakeups.relay import Relay
from mesh.hub.wakeups.subscriptions import Wakeups
from mesh.hub.writer import Work, Writer, guarded
from mesh.ledger.db import wakeups
from mesh.protocol.errors import TransitError
from mesh.runtime.tasks import settle

P = ParamSpec("P")
R = TypeVar("R")

READERS = 4
_SEARCHERS = 2


class Hub:
    writer: Writer
    pushed: PushedDeliveries
    relay: Relay | None

    def __init__(self) -> None:
        self.ready = False
        self.wakeups = Wakeups()
        self._readers = ThreadPoolExecutor(READERS, "ledger reader")
        self._searchers = ThreadPoolExecutor(_SEARCHERS, "ledger searcher")

    def open(self) -> None:
        """Call it on the loop that will serve."""
        self.writer = Writer(self._changed)
        self.pushed = PushedDeliveries(self.writer.submit)
        self.relay = Relay(self.wakeups.publish) if settings.CHANNEL_LAYERS else None
        wakeups.subscribe(self.writer.hear)

    async def commit(self, work: Work) -> Any:
        outcome = asyncio.get_running_loop().create_future()
        self.writer.submit(work, functools.partial(settle, outcome))
        return await outcome

    async def write(self, function: Callable[P, R], *arguments: P.args, **options: P.kwargs) -> R:
        """Runs a short ledger function on the writer's thread, behind everything submitted so far."""
        return await self.commit(functools.partial(function, *arguments, **options))

    async def read(self, function: Callable[P, R], *arguments: P.args, **options: P.kwargs) -> R:
        """Runs a ledger function beside the writer, so that a slow one holds up no send."""
        call = functools.partial(function, *arguments, **options)
        return await asyncio.get_running_loop().run_in_executor(self._readers, _read, call)

    async def search(self, function: Callable[P, R], *arguments: P.args, **options: P.kwargs) -> R:
        """Runs a search apart from the other reads, since it first waits for the index to catch up."""
        call = functools.partial(function, *arguments, **options)
        return await asyncio.get_running_loop().run_in_executor(self._searchers, _read, call)

    def _changed(self, change: wakeups.Change) -> None:
        self.wakeups.publish(change)
        if self.relay:
            self.relay.pass_on(change)


def _read(call: Callable[[], R]) -> R:
    was_open = connection.connection is not None
    try:
        return guarded(call)
    except TransitError as error:
        if error.code != "hub_unavailable" or connection.vendor != "postgresql" or not was_open:
            raise
    return guarded(call)  # The server may have been restarted since this thread's last read.


hub = Hub()
