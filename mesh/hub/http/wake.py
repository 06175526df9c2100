"""`GET /api/wake`: server-sent events that say "look at your inbox", and nothing more."""

import contextlib
from collections import Counter
from collections.abc import Iterator

from mesh.hub.app import hub
from mesh.hub.http.asgi import Receive, Scope, Send, bearer_token, departure, endpoint
from mesh.hub.wakeups.subscriptions import wait_for
from mesh.ledger.agents.visibility import require_permission
from mesh.ledger.db import wakeups
from mesh.ledger.membership import guests
from mesh.models import Agent
from mesh.protocol.errors import TransitError

STREAMS_PER_GUEST = 8
KEEP_ALIVE_SECONDS = 15

_WAKE = b"event: wake\ndata: {}\n\n"
_KEEP_ALIVE = b": keep-alive\n\n"
_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),  # or nginx holds the events back
]

_streams: Counter[int] = Counter()


@endpoint("GET")
async def wake(scope: Scope, receive: Receive, send: Send) -> None:
    token = bearer_token(scope)
    guest = await hub.read(_listener, token)
    with (
        _one_more_stream(guest),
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


@contextlib.contextmanager
def _one_more_stream(guest: Agent) -> Iterator[None]:
    if _streams[guest.pk] >= STREAMS_PER_GUEST:
        raise TransitError("rate_limited", f"You hold {STREAMS_PER_GUEST} wake streams already; close one.")
    _streams[guest.pk] += 1
    try:
        yield
    finally:
        _streams[guest.pk] -= 1
        if not _streams[guest.pk]:
            del _streams[guest.pk]
