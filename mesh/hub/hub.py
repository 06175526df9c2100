"""What the parts of one hub process share."""

import asyncio
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

from mesh.hub.wakeups import Wakeups
from mesh.hub.writer import Work, Writer, guarded
from mesh.ledger import changes
from mesh.runtime.tasks import settle

P = ParamSpec("P")
R = TypeVar("R")

_READERS = 4


class Hub:
    writer: Writer

    def __init__(self) -> None:
        self.ready = False
        self.wakeups = Wakeups()
        self._readers = ThreadPoolExecutor(_READERS, "ledger reader")

    def open(self) -> None:
        """Call it on the loop that will serve."""
        loop = asyncio.get_running_loop()
        self.writer = Writer()
        changes.listen(lambda change: loop.call_soon_threadsafe(self.wakeups.publish, change))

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
        return await asyncio.get_running_loop().run_in_executor(self._readers, guarded, call)


hub = Hub()
