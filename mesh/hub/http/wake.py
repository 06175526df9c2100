"""`GET /api/wake`: server-sent events that say "look at your inbox", and nothing more."""

import contextlib
import time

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
    (b"x-accel-buffering", b"no"),  # Otherwise nginx holds the events back.
]

_streams = Allowance(limits.STREAMS_PER_GUEST, "wake streams")


@endpoint("GET")
async def wake(scope: Scope, receive: Receive, send: Send) -> None:
    token = bearer_token(scope)
    guest = await hub.read(_authorise, token)
    with (
        _streams.using(guest.pk),
        hub.wakeups.watching(wakeups.ENTRIES, wakeups.AGENTS, pk=guest.pk) as changed,
        departure(receive, changed) as gone,
        contextlib.suppress(TransitError),
    ):
        await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        seen: int | None = None
        keep_alive_at = 0.0
        # The token is checked on every pass, so a lost wake-up delays an event or the end by one keep-alive.
        while not gone.done():
            seen, wakes = await hub.read(_news, token, seen)
            if wakes or time.monotonic() >= keep_alive_at:
                await send({"type": "http.response.body", "body": _WAKE if wakes else _KEEP_ALIVE, "more_body": True})
                keep_alive_at = time.monotonic() + KEEP_ALIVE_SECONDS
            await wait_for(changed, keep_alive_at - time.monotonic())
    await send({"type": "http.response.body"})


def _news(token: str, seen: int | None) -> tuple[int, bool]:
    """Gives the inbox's last seq, and whether to wake: at first, and then for any new entry that is not quiet."""
    guest = _authorise(token)
    if seen is None or seen == guest.last_seq:
        return guest.last_seq, seen is None
    return guest.last_seq, guest.deliveries.filter(seq__gt=seen, seq__lte=guest.last_seq, wake=True).exists()


def _authorise(token: str) -> Agent:
    guest = guests.authenticate(token)
    require_permission(guest, "inbox")
    return guest
