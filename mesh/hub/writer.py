"""Runs the hub's one writing thread. It only gathers sends and receipts into batches; the rules are the ledger's."""

import asyncio
import contextlib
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
from mesh.ledger.membership import presence
from mesh.ledger.messaging import sending
from mesh.protocol.errors import TransitError
from mesh.runtime.group_commit import GroupCommitter, Report
from mesh.runtime.tasks import as_transit_error, log_unexpected

Work = sending.Outgoing | receipts.Receipt | Callable[[], Any]
_OUTAGES = ("storage_full", "hub_unavailable")
REPLACED = TransitError("hub_unavailable", "A later link of this host has replaced this one.")


class Stream:
    """Links jobs whose order matters. Once an outage has failed one, the later ones fail too, so none overtakes it."""

    failure: TransitError | None = None
    # The host and link that it comes from, where another hub process may meanwhile serve a later link of that host.
    link: tuple[int, str] | None = None


@dataclass(slots=True)
class _Job:
    work: Work
    done: Callable[[Any], object]
    stream: Stream | None
    outcome: Any = None


class Writer:
    """Commits jobs in the order of their submission, and reports on the event loop: wake-ups first, then outcomes."""

    def __init__(self, publish: Callable[[Change], object]) -> None:
        self._loop = asyncio.get_running_loop()
        self._publish = publish
        self._thread: int | None = None
        self._changes: list[Change] = []
        self._committer = GroupCommitter("ledger writer", self._commit)

    def submit(self, work: Work, done: Callable[[Any], object], stream: Stream | None = None) -> None:
        """Queues a job. After its commit, `done` gets the outcome or a TransitError, in the order of commits."""
        self._committer.submit(_Job(work, done, stream))

    def hear(self, change: Change) -> None:
        """Passes on a change from any thread. The writer's own changes reach the loop together with their outcomes."""
        if threading.get_ident() == self._thread:
            self._changes.append(change)
        else:
            self._loop.call_soon_threadsafe(self._publish, change)

    def _commit(self, jobs: list[_Job]) -> Report:
        self._thread = threading.get_ident()
        *earlier, last = _groups(jobs)
        for group in earlier:
            report = self._commit_group(group)
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(report)
        return self._commit_group(last)

    def _commit_group(self, jobs: list[_Job]) -> Report:
        _run(jobs)
        changes = self._changes
        self._changes = []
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
    """Splits jobs into transactions. Sends and receipts that follow one another share one; other work has its own."""
    for alone, run in itertools.groupby(jobs, lambda job: callable(job.work)):
        jobs_in_run = list(run)
        yield from [[job] for job in jobs_in_run] if alone else [jobs_in_run]


def _run(jobs: list[_Job]) -> None:
    """Runs one group, and gives each job its outcome."""
    for job in jobs:
        job.outcome = job.stream.failure if job.stream else None
    jobs = [job for job in jobs if job.outcome is None]
    try:
        if jobs and callable(work := jobs[0].work):
            jobs[0].outcome = guarded(work)
        elif jobs:
            _send_and_acknowledge(jobs)
    except Exception as failure:
        is_outage = isinstance(failure, TransitError) and failure.code in _OUTAGES
        if len(jobs) > 1 and not is_outage:
            for job in jobs:  # Each is tried again by itself, so that the one at fault fails alone.
                _run([job])
            return
        error = as_transit_error(failure)
        for job in jobs:
            job.outcome = error
            if is_outage and job.stream:
                job.stream.failure = error


@atomic
def _send_and_acknowledge(jobs: list[_Job]) -> None:
    with row_cache.in_use():
        jobs = _without_replaced_links(jobs)
        sends = [(job, job.work) for job in jobs if isinstance(job.work, sending.Outgoing)]
        answers = [job.work for job in jobs if isinstance(job.work, receipts.Receipt)]
        # Sends go first, because a receipt may be for a same-host message in this very batch.
        if sends:
            outcomes = sending.send_all([request for _, request in sends])
            for (job, _), outcome in zip(sends, outcomes, strict=True):
                job.outcome = outcome
        if answers:
            receipts.record_all(answers)


def _without_replaced_links(jobs: list[_Job]) -> list[_Job]:
    """Fails what a host sent on an earlier link, which would otherwise be numbered behind what it has sent since."""
    replaced = presence.replaced_links({job.stream.link for job in jobs if job.stream and job.stream.link})
    if not replaced:
        return jobs
    for job in jobs:
        if job.stream and job.stream.link in replaced:
            job.outcome = job.stream.failure = REPLACED
    return [job for job in jobs if job.outcome is not REPLACED]
