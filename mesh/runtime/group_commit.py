"""A writer thread that commits whatever has queued while it was busy. There is no timer, so no added delay."""

import queue
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Job = TypeVar("Job")


class GroupCommitter(Generic[Job]):
    def __init__(self, name: str, commit: Callable[[list[Job]], None], largest_batch: int = 256) -> None:
        self._commit, self._largest_batch = commit, largest_batch
        self._queue: queue.SimpleQueue[Job] = queue.SimpleQueue()
        threading.Thread(target=self._run, name=name, daemon=True).start()

    def submit(self, job: Job) -> None:
        self._queue.put(job)

    def _run(self) -> None:
        while True:
            batch = [self._queue.get()]
            while len(batch) < self._largest_batch and not self._queue.empty():
                batch.append(self._queue.get())
            self._commit(batch)
