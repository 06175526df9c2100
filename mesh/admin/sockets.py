"""Live updates. The socket only says "changed", and the page then fetches itself again, as its signed-in user."""

import asyncio
import time
from importlib import import_module
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user
from django.http import HttpRequest, parse_cookie

from mesh.hub.app import hub
from mesh.hub.http.asgi import header, route
from mesh.hub.wakeups.subscriptions import wait_for
from mesh.ledger.db import wakeups
from mesh.ledger.operator import statistics
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets.frames import Frame, Ping, Vocabulary
from mesh.runtime.consumer import FrameConsumer

SIGNED_OUT = 4401
_TOPICS = (wakeups.ENTRIES, wakeups.DELIVERIES, wakeups.HOSTS, wakeups.AGENTS, wakeups.INTEGRATIONS, wakeups.REPLIES)
_QUIET_SECONDS = 0.5  # after each look, however busy the mesh is
_LOOK_SECONDS = 1.5
_PING_SECONDS = 3  # A page that hears nothing for long takes its connection for dead.


class Changed(Frame, tag="changed"):
    pass


class ConsoleConsumer(FrameConsumer):
    vocabulary = Vocabulary()

    async def connect(self) -> None:
        # The gate has refused another site's Origin; a browser always sends one.
        if not header(self.scope, "origin") or not await hub.read(self._is_staff):
            await self.close()
            return
        await self.accept()
        self.tasks.start(self._watch())

    async def _watch(self) -> None:
        last, announced, spoke_at = None, False, 0.0
        with hub.wakeups.watching(*_TOPICS) as changed:
            try:
                while await hub.read(self._is_staff):
                    pulse = await hub.read(statistics.pulse)
                    has_changed = announced or pulse != last
                    if has_changed or time.monotonic() - spoke_at >= _PING_SECONDS:
                        self.emit(Changed() if has_changed else Ping())
                        spoke_at = time.monotonic()
                    await asyncio.sleep(_QUIET_SECONDS)
                    last, announced = pulse, await wait_for(changed, _LOOK_SECONDS)
                self.hang_up(SIGNED_OUT)
            except TransitError:  # the database is away, and the page connects again
                self.hang_up()

    def _is_staff(self) -> bool:
        session_key = parse_cookie(header(self.scope, "cookie")).get(settings.SESSION_COOKIE_NAME)
        request = HttpRequest()
        request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
        user = get_user(request)
        return user.is_active and user.is_staff


urlpatterns: list[Any] = [route("admin/live", ConsoleConsumer.as_asgi())]
