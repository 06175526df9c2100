"""Sends the recorded posts out, each in a task of its own, so that a slow service holds up nothing else."""

import asyncio
from typing import NoReturn

from django.utils import timezone

from mesh.hub.app import Hub
from mesh.hub.integrations.connected import as_service_error, connect
from mesh.hub.wakeups.subscriptions import wait_for
from mesh.ledger.db import wakeups
from mesh.ledger.integrations import outbound
from mesh.ledger.integrations.outbound import Job
from mesh.runtime.tasks import Tasks, log_unexpected

_JOB_SECONDS = outbound.CLAIM_SECONDS - 5
_SWEEP_SECONDS = 10  # It looks this often in case a wake-up was lost.
_OUTAGE_SECONDS = 2


class ReplySender:
    """Claims the posts that are due, sends or looks for each, and records how that went."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._tasks = Tasks()
        self._running: dict[int, Job] = {}

    async def run(self) -> NoReturn:
        try:
            with self._hub.wakeups.watching(wakeups.REPLIES, wakeups.INTEGRATIONS) as changed:
                while True:
                    await wait_for(changed, await self._start_due(changed))
        finally:
            self._tasks.cancel()

    async def _start_due(self, changed: asyncio.Event) -> float:
        """Starts the jobs that are due, and gives the seconds until it should look again."""
        try:
            due, next_at = await self._hub.read(outbound.find_due, list(self._running.values()))
            jobs = await self._hub.write(outbound.claim, due) if due else []
        except Exception as failure:
            log_unexpected(failure)
            return _OUTAGE_SECONDS
        for job in jobs:
            self._running[job.pk] = job
            self._tasks.start(self._work(job, changed))
        if len(jobs) < len(due):  # More may wait behind those that another process claimed.
            return 0
        return min((next_at - timezone.now()).total_seconds(), _SWEEP_SECONDS) if next_at else _SWEEP_SECONDS

    async def _work(self, job: Job, changed: asyncio.Event) -> None:
        try:
            await (self._look(job) if job.in_doubt else self._send(job))
        finally:
            del self._running[job.pk]
            changed.set()

    async def _send(self, job: Job) -> None:
        try:
            async with asyncio.timeout(_JOB_SECONDS):
                posted = await connect(job.integration).connector.post(job.reply)
        except Exception as failure:
            await self._hub.write(outbound.record_failure, job, as_service_error(job.integration, failure))
        else:
            await self._hub.write(outbound.record_posted, job, posted)

    async def _look(self, job: Job) -> None:
        error = None
        found = None
        try:
            async with asyncio.timeout(_JOB_SECONDS):
                found = await connect(job.integration).connector.find_post(job.reply)
        except Exception as failure:
            error = as_service_error(job.integration, failure)
        if found:
            await self._hub.write(outbound.record_posted, job, found)
        else:
            await self._hub.write(outbound.record_not_found, job, error)
