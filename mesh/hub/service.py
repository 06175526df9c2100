"""What a hub process does besides answering requests."""

import asyncio
import contextlib

from django.conf import settings

from mesh.hub.app import hub
from mesh.hub.hosts.consumer import HostConsumer
from mesh.hub.integrations import service as integrations
from mesh.hub.requests import RequestTimers
from mesh.hub.wakeups.subscriptions import NudgeConsumer
from mesh.ledger.db import transactions
from mesh.ledger.delivery import due
from mesh.ledger.membership import clones, presence
from mesh.protocol import limits
from mesh.protocol.sockets import frames
from mesh.runtime.sockets import serving
from mesh.runtime.tasks import Tasks, every

_LAST_WRITE_SECONDS = 3


async def run() -> None:
    tasks = Tasks()
    try:
        tasks.start(every(limits.PING_SECONDS, _tend_links))
        tasks.start(every(limits.PING_SECONDS, _sweep))
        tasks.keep_running(RequestTimers(hub).run)
        if settings.TRANSIT["database_url"]:
            tasks.start(every(limits.PING_SECONDS, lambda: hub.read(transactions.end_frozen_writer)))
        tasks.keep_running(integrations.run, hub)
        await (hub.relay.run(catch_up=_catch_up) if hub.relay else _hear_nudges())
    finally:
        tasks.cancel()


async def let_go_of_links() -> None:
    """A process that stops says so, or its hosts would count as connected until their leases lapsed."""
    for consumer in list(HostConsumer.connected.values()):
        consumer.closed()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(hub.write(lambda: None), _LAST_WRITE_SECONDS)


async def _hear_nudges() -> None:
    async with serving(settings.TRANSIT_FOLDER.hub_socket, lambda: NudgeConsumer(hub.wakeups.publish)):
        await asyncio.Event().wait()


async def _catch_up() -> None:
    """Makes up for the wake-ups of other processes, while they do not arrive."""
    await _sweep()
    for consumer in list(HostConsumer.connected.values()):
        consumer.brief()


async def _tend_links() -> None:
    for consumer in list(HostConsumer.connected.values()):
        consumer.emit(frames.Ping())
    await hub.write(clones.forget_the_gone)
    consumers = dict(HostConsumer.connected)
    for link in consumers.keys() - await hub.write(presence.renew_links, list(consumers)):
        consumers[link].brief()


async def _sweep() -> None:
    """Finds what a lost wake-up left waiting."""
    if HostConsumer.connected and (agents := await hub.read(due.agents_with_work)):
        for consumer in HostConsumer.connected.values():
            consumer.dispatcher.refill(agents)
    if HostConsumer.connected and (newest := await hub.read(due.newest_quiet)):
        for consumer in HostConsumer.connected.values():
            consumer.dispatcher.refill_if_behind(newest)
