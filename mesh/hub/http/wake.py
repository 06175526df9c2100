"""`GET /api/wake`: server-sent events that say "look at your inbox", and nothing more."""

import contextlib

from mesh.hub.app import hub
from mesh.hub.http.asgi import Receive, Scope, Send, bearer_token, departure, endpoint
from mesh.hub.wakeups.subscriptions import wait_for
from mesh.ledger.agents.visibility import require_permission
from mesh.ledger.db import wakeups
from mesh.ledger.membership import guests
from mesh.models import Agent
from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from mesh.runtime.sharing import Allowance

KEEP_ALIVE_SECONDS = 15

_WAKE = b"event: wake\ndata: {}\n\n"
_KEEP_ALIVE = b": keep-alive\n\n"
_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),  # or nginx holds the events back
]

_streams = Allowance(limits.STREAMS_PER_GUEST, "wake streams")


@endpoint("GET")
async def wake(scope: Scope, receive: Receive, send: Send) -> None:
    token = bearer_token(scope)
    guest = await hub.read(_listener, token)
    with (
        _streams.using(guest.pk),
        hub.wakeups.watching(wakeups.ENTRIES, wakeups.AGENTS, pk=guest.pk) as changed,
        departure(receive, changed) as gone,
        contextlib.suppress(TransitError),
    ):
        await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        announced, quiet = -1, False
        # The token is checked on every pass, so a lost wake-up delays an event or the end by one keep-alive.
        while not gone.done():
            latest = (await hub.read(_listener, token)).last_seq
            if latest != announced or quiet:
                event = _KEEP_ALIVE if latest == announced else _WAKE
                await send({"type": "http.response.body", "body": event, "more_body": True})
            announced, quiet = latest, not await wait_for(changed, KEEP_ALIVE_SECONDS)
    await send({"type": "http.response.body"})


def _listener(token: str) -> Agent:
    guest = guests.authenticate(token)
    require_permission(guest, "inbox")
    return guest
