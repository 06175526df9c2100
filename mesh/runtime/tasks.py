"""Background work on the event loop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NoReturn

from mesh.protocol.errors import TransitError, internal

logger = logging.getLogger(__name__)


class Tasks:
    """Tasks that end with their owner, and whose failures are logged."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        failure = None if task.cancelled() else task.exception()
        if isinstance(failure, TransitError):  # an outage, which needs no traceback
            logger.warning("A background task was cut short: %s", failure.message)
        elif failure:
            logger.error("A background task failed", exc_info=failure)


async def every(seconds: float, work: Callable[[], Awaitable[object]]) -> NoReturn:
    """Repeats the work for ever, whatever becomes of one round."""
    while True:
        await asyncio.sleep(seconds)
        try:
            await work()
        except Exception as failure:
            as_refusal(failure)


def as_refusal(failure: BaseException) -> TransitError:
    """What a peer is told of a failure. An unexpected one is logged, and reveals nothing."""
    if isinstance(failure, TransitError):
        return failure
    logger.error("Unexpected failure", exc_info=failure)
    return internal()


def settle(future: asyncio.Future[Any], outcome: object) -> None:
    """Gives a future its result or exception, unless it has one or nobody waits any more."""
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
        future.exception()  # marks it as seen, in case its waiter has gone
    else:
        future.set_result(outcome)
