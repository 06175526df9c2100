"""What a hub process does besides answering requests."""

import asyncio

from django.conf import settings

from mesh.hub.channels import service as channels
from mesh.hub.host_consumer import HostConsumer
from mesh.hub.hub import hub
from mesh.hub.wakeups import NudgeConsumer
from mesh.ledger import dispatch, presence
from mesh.protocol import limits
from mesh.runtime.sockets import serving
from mesh.runtime.tasks import Tasks, every


async def run() -> None:
    tasks = Tasks()
    try:
        async with serving(settings.TRANSIT_FOLDER.hub_socket, lambda: NudgeConsumer(hub.wakeups.publish)):
            tasks.start(every(limits.PING_SECONDS, _tend_links))
            tasks.start(every(limits.PING_SECONDS, _sweep))
            tasks.start(channels.run(hub))
            await asyncio.Event().wait()
    finally:
        tasks.cancel()


async def _tend_links() -> None:
    for consumer in list(HostConsumer.connected.values()):
        consumer.check_pulse()
    consumers = dict(HostConsumer.connected)
    for link in consumers.keys() - await hub.write(presence.renew_links, list(consumers)):
        consumers[link].brief()


async def _sweep() -> None:
    """Finds what a lost wake-up left waiting."""
    if HostConsumer.connected and (agents := await hub.read(dispatch.agents_with_work)):
        for consumer in HostConsumer.connected.values():
            consumer.dispatcher.refill(agents)
