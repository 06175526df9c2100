"""What a hub process does for integrations besides answering their webhooks."""

import asyncio
import contextlib

from django.conf import settings

from mesh.hub.channels.listeners import Listeners
from mesh.hub.channels.poster import Poster
from mesh.hub.hub import Hub
from mesh.ledger import integrations
from mesh.protocol.errors import TransitError


async def run(hub: Hub) -> None:
    if settings.SECRET_KEY_FALLBACKS:
        with contextlib.suppress(TransitError):  # the old key still opens them
            await hub.write(integrations.reseal)
    await asyncio.gather(Listeners(hub).run(), Poster(hub).run())
