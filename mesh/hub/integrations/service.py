"""Runs what a hub process does for integrations besides answering their webhooks."""

import contextlib

from django.conf import settings

from mesh.hub.app import Hub
from mesh.hub.integrations.listeners import Listeners
from mesh.hub.integrations.operator_chat import serve_chats
from mesh.hub.integrations.replies import ReplySender
from mesh.ledger.integrations import manage
from mesh.protocol.errors import TransitError
from mesh.runtime.tasks import first_to_end


async def run(hub: Hub) -> None:
    if settings.SECRET_KEY_FALLBACKS:
        with contextlib.suppress(TransitError):  # The previous secret key still opens them.
            await hub.write(manage.reseal)
    await first_to_end(Listeners(hub).run(), ReplySender(hub).run(), serve_chats(hub))
