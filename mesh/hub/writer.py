"""The hub's one writing thread. It gathers sends and receipts into lists; the rules are the ledger's."""

import asyncio
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db import InterfaceError, OperationalError

from mesh.ledger import memory, receipts, sending
from mesh.ledger.transactions import atomic, outage
from mesh.protocol.errors import TransitError
from mesh.runtime.group_commit import GroupCommitter
from mesh.runtime.tasks import as_refusal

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
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._committer = GroupCommitter("ledger writer", self._commit)

    def submit(self, work: Work, done: Callable[[Any], object], stream: Stream | None = None) -> None:
        """`done` gets the outcome or a TransitError, on the loop, after the commit and in the order of commits."""
        self._committer.submit(_Job(work, done, stream))

    def _commit(self, jobs: list[_Job]) -> None:
        for alone, run in itertools.groupby(jobs, lambda job: callable(job.work)):
            for group in [[job] for job in run] if alone else [list(run)]:
                _run(group)
                self._loop.call_soon_threadsafe(_report, group)


def guarded(function: Callable[[], Any]) -> Any:
    """Runs a ledger function, so that a failing database reads as an outage."""
    try:
        return function()
    except (OperationalError, InterfaceError) as failure:
        raise outage(failure) from failure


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
            job.outcome = as_refusal(failure)
            if is_outage and job.stream:
                job.stream.failure = job.outcome


@atomic
def _send_and_acknowledge(jobs: list[_Job]) -> None:
    # Sends go first, because a receipt may be for a same-host message in this very batch.
    with memory.in_use():
        for kind, record in ((sending.Outgoing, sending.send_all), (receipts.Receipt, receipts.record_all)):
            if group := [job for job in jobs if isinstance(job.work, kind)]:
                works: list[Any] = [job.work for job in group]
                for job, outcome in zip(group, record(works), strict=True):
                    job.outcome = outcome


def _report(jobs: list[_Job]) -> None:
    for job in jobs:
        try:
            job.done(job.outcome)
        except Exception as failure:
            as_refusal(failure)
