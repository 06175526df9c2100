"""The hub's one writing thread. It gathers sends and receipts into lists; the rules are the ledger's."""

import asyncio
import functools
import itertools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from django.db import InterfaceError, OperationalError

from mesh.ledger.db import row_cache
from mesh.ledger.db.transactions import atomic, outage
from mesh.ledger.db.wakeups import Change
from mesh.ledger.delivery import receipts
from mesh.ledger.messaging import sending
from mesh.protocol.errors import TransitError
from mesh.runtime.group_commit import GroupCommitter, Report
from mesh.runtime.tasks import as_transit_error, log_unexpected

Work = sending.Outgoing | receipts.Receipt | Callable[[], Any]
_OUTAGES = ("storage_full", "hub_unavailable")


class Stream:
    """Jobs whose order matters. Once an outage has failed one, the later ones fail too instead of overtaking it."""

    failure: TransitError | None = None


@dataclass(slots=True)
class _Job:
    work: Work
    done: Callable[[Any], object]
    stream: Stream | None
    outcome: Any = None


class Writer:
    def __init__(self, publish: Callable[[Change], object]) -> None:
        self._loop, self._publish = asyncio.get_running_loop(), publish
        self._thread: int | None = None
        self._changes: list[Change] = []
        self._committer = GroupCommitter("ledger writer", self._commit)

    def submit(self, work: Work, done: Callable[[Any], object], stream: Stream | None = None) -> None:
        """`done` gets the outcome or a TransitError, on the loop, after the commit and in the order of commits."""
        self._committer.submit(_Job(work, done, stream))

    def hear(self, change: Change) -> None:
        """Any thread may have committed it. The writer's own changes reach the loop together with their outcomes."""
        if threading.get_ident() == self._thread:
            self._changes.append(change)
        else:
            self._loop.call_soon_threadsafe(self._publish, change)

    def _commit(self, jobs: list[_Job]) -> Report:
        self._thread = threading.get_ident()
        *earlier, last = _groups(jobs)
        for group in earlier:
            self._loop.call_soon_threadsafe(self._commit_group(group))
        return self._commit_group(last)

    def _commit_group(self, jobs: list[_Job]) -> Report:
        _run(jobs)
        changes, self._changes = self._changes, []
        return functools.partial(self._report, changes, jobs)

    def _report(self, changes: list[Change], jobs: list[_Job]) -> None:
        for change in changes:
            self._publish(change)
        for job in jobs:
            try:
                job.done(job.outcome)
            except Exception as failure:
                log_unexpected(failure)


def guarded(function: Callable[[], Any]) -> Any:
    """Runs a ledger function, so that a failing database reads as an outage."""
    try:
        return function()
    except (OperationalError, InterfaceError) as failure:
        raise outage(failure) from failure


def _groups(jobs: list[_Job]) -> Iterator[list[_Job]]:
    """Sends and receipts that follow one another share a transaction. Other work has its own."""
    for alone, run in itertools.groupby(jobs, lambda job: callable(job.work)):
        jobs_in_run = list(run)
        yield from [[job] for job in jobs_in_run] if alone else [jobs_in_run]


def _run(jobs: list[_Job]) -> None:
    for job in jobs:
        job.outcome = job.stream and job.stream.failure
    jobs = [job for job in jobs if not job.outcome]
    try:
        if jobs and callable(work := jobs[0].work):
            jobs[0].outcome = guarded(work)
        elif jobs:
            _send_and_acknowledge(jobs)
    except Exception as failure:
        is_outage = isinstance(failure, TransitError) and failure.code in _OUTAGES
        for job in jobs:
            if len(jobs) > 1 and not is_outage:
                _run([job])  # so that the one at fault fails alone
                continue
            job.outcome = as_transit_error(failure)
            if is_outage and job.stream:
                job.stream.failure = job.outcome


@atomic
def _send_and_acknowledge(jobs: list[_Job]) -> None:
    # Sends go first, because a receipt may be for a same-host message in this very batch.
    with row_cache.in_use():
        for kind, record in ((sending.Outgoing, sending.send_all), (receipts.Receipt, receipts.record_all)):
            if group := [job for job in jobs if isinstance(job.work, kind)]:
                works: list[Any] = [job.work for job in group]
                for job, outcome in zip(group, record(works), strict=True):
                    job.outcome = outcome
