"""Background work, none of which may die unnoticed.

A loop of the process is started again (`Tasks.keep_running`, `every`). A task of a connection closes that connection
(`on_failure`). What cannot be started again, such as a writer's thread, ends the process (`vital`).
"""

import asyncio
import contextlib
import functools
import logging
import os
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, NoReturn

from mesh.protocol.errors import TransitError, internal

logger = logging.getLogger(__name__)

_RESTART_SECONDS = 1


class Tasks:
    """Tasks that end with their owner, and whose failures are logged."""

    def __init__(self, on_failure: Callable[[], object] = lambda: None) -> None:
        self._on_failure = on_failure
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def keep_running(self, loop: Callable[..., Awaitable[object]], *arguments: object) -> None:
        """Runs a loop that should never end, and starts it again if it does."""
        self.start(_keep_running(functools.partial(loop, *arguments), loop.__qualname__))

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
        if failure:
            self._on_failure()


async def first_to_end(*work: Coroutine[Any, Any, object]) -> None:
    """Runs these side by side until one ends, cancels the others, and raises its failure if it had one."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        failures = [task.exception() for task in tasks if task.done() and not task.cancelled()]
        for task in tasks:
            task.cancel()
    if failure := next(filter(None, failures), None):
        raise failure


async def every(seconds: float, work: Callable[[], Awaitable[object]]) -> NoReturn:
    """Repeats the work for ever, whatever becomes of one round."""
    while True:
        await asyncio.sleep(seconds)
        if failure := await _failure_of(work):
            log_unexpected(failure)


@contextlib.contextmanager
def vital(name: str) -> Iterator[None]:
    """Ends the process if this fails, since everything would wait for it for ever. What was acknowledged is on disk."""
    try:
        yield
    except Exception:
        logger.critical("The %s has failed, so this process ends", name, exc_info=True)
        os._exit(os.EX_SOFTWARE)


def log_unexpected(failure: BaseException) -> None:
    """Logs a failure with its traceback, unless it is a TransitError, which explains itself."""
    if not isinstance(failure, TransitError):
        logger.error("Unexpected failure", exc_info=failure)


def as_transit_error(failure: BaseException) -> TransitError:
    """Gives the error that a peer is told of. An unexpected failure is logged, and reveals nothing."""
    log_unexpected(failure)
    return failure if isinstance(failure, TransitError) else internal()


def settle(future: asyncio.Future[Any], outcome: object) -> None:
    """Gives a future its result or exception, unless it has one or nobody waits any more."""
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
        future.exception()  # marks it as seen, in case its waiter has gone
    else:
        future.set_result(outcome)


async def _keep_running(loop: Callable[[], Awaitable[object]], name: str) -> NoReturn:
    while True:
        failure = await _failure_of(loop)
        logger.error("The loop %s has ended; starting it again", name, exc_info=failure)
        await asyncio.sleep(_RESTART_SECONDS)


async def _failure_of(work: Callable[[], Awaitable[object]]) -> BaseException | None:
    """Runs the work. That something it awaited was cancelled counts as a failure, unless this task was cancelled."""
    try:
        await work()
    except (Exception, asyncio.CancelledError) as failure:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        return failure
    return None
