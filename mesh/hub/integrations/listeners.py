"""Keeps a listener and a fetcher of files running for each integration whose lease this process holds."""

import asyncio
import contextlib
import os
from collections.abc import Coroutine, Mapping, Sequence
from typing import Any, NoReturn

from django.db import connection

from mesh.hub.app import Hub
from mesh.hub.integrations.connected import Connected, as_service_error, connect, version
from mesh.hub.integrations.fetcher import Fetcher
from mesh.hub.wakeups.subscriptions import wait_for
from mesh.ledger.db import wakeups
from mesh.ledger.integrations import health, inbound
from mesh.models import Integration
from mesh.protocol.adapters.connectors import Connector, Heard, Outcome, ServiceError
from mesh.protocol.errors import TransitError
from mesh.runtime.tasks import Tasks, first_to_end, log_unexpected

_RENEWALS_PER_LEASE = 4
_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 30
_EVENTS_PER_COMMIT = 100


class Listeners:
    """Renews this process's leases, and starts and stops listeners to match them."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._tasks = Tasks()
        self._running: dict[tuple[int, int], asyncio.Task[None]] = {}
        # On SQLite there is one hub process, which need not wait for the lease of its killed predecessor.
        is_alone = connection.vendor == "sqlite"
        self._holder = "alone" if is_alone else os.urandom(8).hex()
        self._renew_seconds = 30 if is_alone else 3

    async def run(self) -> NoReturn:
        try:
            with self._hub.wakeups.watching(wakeups.INTEGRATIONS) as changed:
                while True:
                    try:
                        await self._tend()
                    except Exception as failure:
                        log_unexpected(failure)
                    await wait_for(changed, self._renew_seconds)
        finally:
            self._tasks.cancel()

    async def _tend(self) -> None:
        wanted = await self._wanted()
        if not wanted and not self._running:
            return
        seconds = self._renew_seconds * _RENEWALS_PER_LEASE
        held = await self._hub.write(
            inbound.hold_leases, self._holder, [each.integration.pk for each in wanted], seconds
        )
        ours = {version(each.integration): each for each in wanted if each.integration.pk in held}
        for pk_and_revision in self._running.keys() - ours.keys():
            self._running.pop(pk_and_revision).cancel()
        for pk_and_revision, connected in ours.items():
            if pk_and_revision not in self._running or self._running[pk_and_revision].done():
                self._running[pk_and_revision] = self._tasks.start(self._serve(connected))

    async def _serve(self, connected: Connected) -> None:
        integration, connector = connected
        with self._hub.wakeups.watching(wakeups.INTEGRATIONS, pk=integration.pk) as nudged:
            work: list[Coroutine[Any, Any, object]] = []
            if connector.listens:
                work.append(_keep_listening(connector, _Inlet(self._hub, integration, self._holder), nudged))
            if connector.has_files:
                work.append(Fetcher(self._hub, connected, self._holder).run())
            await first_to_end(*work)

    async def _wanted(self) -> list[Connected]:
        wanted = []
        for integration in await self._hub.read(lambda: list(Integration.objects.current().filter(paused=False))):
            try:
                connector = connect(integration).connector
            except TransitError:
                continue  # The integration's description shows this error.
            if connector.listens or connector.has_files:
                wanted.append(Connected(integration, connector))  # This row has the newest cursor.
        return wanted


class _Inlet:
    """Takes what one listener hears, and how it fares, to the ledger."""

    def __init__(self, hub: Hub, integration: Integration, holder: str) -> None:
        self._hub = hub
        self._holder = holder
        self.integration = integration
        self.cursor: Mapping[str, Any] = integration.cursor
        self.since = integration.created_at.timestamp()
        self.has_worked = False  # This is reset whenever the listener is started.
        self._may_be_failing = integration.failing

    async def store(self, heard: Sequence[Heard], cursor: Mapping[str, Any] | None = None) -> None:
        waiting = [each for each in heard if each]
        while len(waiting) > _EVENTS_PER_COMMIT:
            await self.store(waiting[:_EVENTS_PER_COMMIT])
            del waiting[:_EVENTS_PER_COMMIT]
        if waiting or cursor is not None:
            await self._hub.write(inbound.ingest_as_listener, self.integration, self._holder, waiting, cursor)
            self.cursor = self.cursor if cursor is None else cursor

    async def working(self) -> None:
        self.has_worked = True
        if self._may_be_failing:
            await self._hub.write(health.record_hearing, self.integration)
            self._may_be_failing = False

    async def trouble(self, message: str) -> None:
        self._may_be_failing = True
        await self._hub.write(health.record_deafness, self.integration, message)


async def _keep_listening(connector: Connector, inlet: _Inlet, nudged: asyncio.Event) -> None:
    """Starts the listener again whenever it ends. `nudged` cuts the pause short, as after a test that passed."""
    pause = _FIRST_PAUSE_SECONDS
    while True:
        inlet.has_worked = False
        asked = 0.0
        try:
            await connector.listen(inlet)
            if not inlet.has_worked:
                raise ServiceError(Outcome.RETRY, f"{connector.title} closed the connection before anything was heard.")
        except inbound.Outdated:
            return
        except Exception as failure:
            error = as_service_error(inlet.integration, failure)
            asked = error.wait
            with contextlib.suppress(TransitError):  # The ledger may be what failed.
                await inlet.trouble(error.message)
        if inlet.has_worked:
            pause = _FIRST_PAUSE_SECONDS
        await asyncio.sleep(asked)
        await wait_for(nudged, max(pause - asked, 0))
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
