"""Fetches the files of an integration's held events. It runs in the process that holds the integration's lease."""

import asyncio
import contextlib
from typing import NoReturn

from django.utils import timezone
from msgspec import structs

from mesh.hub.app import Hub
from mesh.hub.integrations.connected import Connected, as_service_error
from mesh.hub.wakeups.subscriptions import wait_for
from mesh.ledger.db import wakeups
from mesh.ledger.integrations import health, held, inbound
from mesh.ledger.messaging.attachments import access, files
from mesh.models import HeldEvent
from mesh.protocol.adapters.connectors import Outcome, ServiceError
from mesh.protocol.adapters.content import File
from mesh.protocol.errors import TransitError
from mesh.runtime.tasks import Tasks, log_unexpected

FETCH_SECONDS = 45  # With the wait for a twin and for a lost wake-up, a message is held for less than a minute.
RETRY_PAUSES = (1, 2, 4, 8)
_FILES_AT_ONCE = 8
_SWEEP_SECONDS = 10


class Fetcher:
    def __init__(self, hub: Hub, connected: Connected, holder: str) -> None:
        self._hub = hub
        self._integration, self._connector = connected
        self._holder = holder
        self._tasks = Tasks()
        self._started: dict[int, asyncio.Task[None]] = {}
        self._turns = asyncio.Semaphore(_FILES_AT_ONCE)

    async def run(self) -> NoReturn:
        try:
            with self._hub.wakeups.watching(wakeups.HELD_EVENTS, pk=self._integration.pk) as changed:
                while True:
                    pause: float = _SWEEP_SECONDS
                    try:
                        pause = await self._start_due()
                    except Exception as failure:
                        log_unexpected(failure)
                    await wait_for(changed, pause)
        finally:
            self._tasks.cancel()

    async def _start_due(self) -> float:
        """Starts on the events that are due, and gives the seconds until it should look again."""
        # A task that has ended may have failed to commit, so its event is looked at afresh.
        self._started = {pk: task for pk, task in self._started.items() if not task.done()}
        rows = HeldEvent.objects.filter(integration=self._integration, is_waiting=True).order_by("pk")
        pause: float = _SWEEP_SECONDS
        for pk, due_at in await self._hub.read(lambda: list(rows.values_list("pk", "due_at"))):
            if (wait := (due_at - timezone.now()).total_seconds()) > 0:
                pause = min(pause, wait)
            elif pk not in self._started:
                self._started[pk] = self._tasks.start(self._complete(pk))
        return pause

    async def _complete(self, pk: int) -> None:
        deadline = asyncio.get_running_loop().time() + FETCH_SECONDS
        with contextlib.suppress(inbound.Outdated):  # Whoever has the lease now carries on.
            wanted = await self._hub.write(inbound.start_fetching, self._integration, self._holder, pk)
            fetches = [self._settle(pk, place, file, deadline) for place, file in wanted.items()]
            for outcome in await asyncio.gather(*fetches, return_exceptions=True):
                if outcome:
                    raise outcome

    async def _settle(self, pk: int, place: int, file: File, deadline: float) -> None:
        try:
            async with asyncio.timeout_at(deadline):
                file = structs.replace(file, attachment_id=await self._fetch(file, deadline))
        except TimeoutError:
            file = structs.replace(file, problem=f"It did not arrive within {FETCH_SECONDS} s.")
        except ServiceError as error:
            file = structs.replace(file, problem=health.without_secrets(self._integration, error.message))
        await self._hub.write(inbound.record_file, self._integration, self._holder, pk, place, file)

    async def _fetch(self, file: File, deadline: float) -> str:
        """Gives the attachment's id. It tries again for as long as that may help."""
        pauses = iter(RETRY_PAUSES)
        while True:
            try:
                async with self._turns:
                    return await self._try(file)
            except Exception as failure:
                error = as_service_error(self._integration, failure)
            pause = next(pauses, None)
            time_left = deadline - asyncio.get_running_loop().time()
            if error.outcome is not Outcome.RETRY or pause is None or max(pause, error.wait) >= time_left:
                raise error
            await asyncio.sleep(max(pause, error.wait))

    async def _try(self, file: File) -> str:
        with contextlib.closing(await asyncio.to_thread(files.Draft)) as draft:

            async def take(piece: bytes) -> None:
                if problem := held.problem_with_size(draft.size + len(piece)):
                    raise ServiceError(Outcome.REFUSED, problem)
                await asyncio.to_thread(draft.add, piece)

            await self._connector.download(file, take)
            # The row comes first, so that retention finds the bytes if the hub dies before they are recorded.
            try:
                uid = await self._hub.write(access.declare_fetched, self._integration, file, draft.size, draft.sha256)
            except TransitError as error:
                if error.code != "storage_full":
                    raise
                raise ServiceError(Outcome.REFUSED, error.message) from None
            await self._hub.write(access.record_upload, uid, await asyncio.to_thread(draft.store_as, uid))
            return uid
