"""A writer thread that commits whatever has queued while it was busy. There is no timer, so no added delay."""

import asyncio
import math
import queue
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from mesh.runtime.tasks import vital

Job = TypeVar("Job")
Report = Callable[[], object]

_LARGEST_BATCH = 256


class GroupCommitter(Generic[Job]):
    """Use it from the event loop. It hands over one batch at a time, once the loop has dealt with what is ready.

    What `commit` returns is run on the loop. Waking that costs as much as a small query, so it is done once a batch.
    """

    def __init__(self, name: str, commit: Callable[[list[Job]], Report], quick_seconds: float = 0) -> None:
        """While a commit takes less than `quick_seconds`, the loop makes the next itself, and saves two wake-ups."""
        self._quick_seconds, self._last_seconds = quick_seconds, math.inf
        self._commit, self._loop = commit, asyncio.get_running_loop()
        self._name = name
        self._waiting: list[Job] = []
        self._is_busy = False
        self._batches: queue.SimpleQueue[list[Job]] = queue.SimpleQueue()
        threading.Thread(target=self._run, name=name, daemon=True).start()

    def submit(self, job: Job) -> None:
        self._waiting.append(job)
        if not self._is_busy:
            self._is_busy = True
            self._loop.call_soon(self._hand_over)

    def _hand_over(self) -> None:
        batch, self._waiting = self._waiting[:_LARGEST_BATCH], self._waiting[_LARGEST_BATCH:]
        self._is_busy = bool(batch)
        if batch and self._last_seconds < self._quick_seconds:
            self._committed(self._timed_commit(batch))
        elif batch:
            self._batches.put(batch)

    def _run(self) -> None:
        while True:
            report = self._timed_commit(self._batches.get())
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._committed, report)

    def _timed_commit(self, batch: list[Job]) -> Report:
        started = time.monotonic()
        with vital(self._name):
            report = self._commit(batch)
        self._last_seconds = time.monotonic() - started
        return report

    def _committed(self, report: Report) -> None:
        try:
            report()
        finally:
            self._loop.call_soon(self._hand_over)
