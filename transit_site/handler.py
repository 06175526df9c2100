"""Django's handler of requests, made safe to cancel."""

import contextlib
from typing import Any

from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler


class Handler(ASGIHandler):
    async def listen_for_disconnect(self, receive: Any) -> None:
        """Ends without an error. A request that is cancelled leaves this task behind, and asyncio would log one."""
        with contextlib.suppress(RequestAborted):
            await super().listen_for_disconnect(receive)
