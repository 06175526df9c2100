"""The hub's life, from a set-up Django to the last child's end."""

import asyncio
import contextlib
import sys
from collections.abc import Callable

from django.db import connection

from mesh.client.enrolment import Enrolment
from mesh.client.folder import DataFolder
from mesh.hub import service
from mesh.hub.app import hub
from mesh.hub.wakeups.subscriptions import wait_for
from mesh.ledger.db import wakeups
from mesh.ledger.membership import hosts
from mesh.runtime import processes
from mesh.runtime.tasks import Tasks
from transit_site.asgi import application
from transit_site.server.address import Address
from transit_site.server.children import Child
from transit_site.server.web import run_daphne

_DAEMON_START_SECONDS = 15
_LAST_THREADS_SECONDS = 2
_CLUSTER_DELAY_SECONDS = 15  # nothing of its work is urgent, while hosts that come back have backlogs to send


def run_hub(folder: DataFolder, address: Address, enrolment: Enrolment | None, ready: Callable[[], None]) -> None:
    daemon = Child("daemon", folder, "transit_site", "daemon")
    cluster = Child("task cluster", folder, "transit_site.server.cluster", own_group=True)

    async def live() -> None:
        hub.open()
        tasks = Tasks()
        try:
            running = tasks.start(service.run())
            if enrolment:
                tasks.keep_running(daemon.keep_running)
                await _until_connected(enrolment)
            hub.ready = True
            ready()
            tasks.keep_running(cluster.keep_running, _CLUSTER_DELAY_SECONDS)
            await running
        finally:
            tasks.cancel()
            await service.let_go_of_links()

    connection.close()
    sys.setswitchinterval(0.0002)  # a send takes the interpreter back many times, from a page that is being rendered
    try:
        run_daphne(application, address, live)
    finally:
        cluster.stop()
        daemon.stop()
        wakeups.subscribe(lambda change: None)
    # Python would wait for every request's thread, and one may be waiting for the loop that has stopped.
    processes.end_within(_LAST_THREADS_SECONDS, is_tidy=True)


async def _until_connected(enrolment: Enrolment) -> None:
    with contextlib.suppress(TimeoutError), hub.wakeups.watching(wakeups.HOSTS) as changed:
        async with asyncio.timeout(_DAEMON_START_SECONDS):
            while not ((host := await hub.read(hosts.authenticate, enrolment.device_token)) and host.link):
                await wait_for(changed, 1)
