"""Announces committed changes to whoever waits for them.

A wake-up only says "look at the ledger", so a lost one delays something and loses nothing. A hub process subscribes
to its own. Any other process sends them to the hub: over `hub.sock`, or through Redis where there are several.
"""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any, NamedTuple

from channels.layers import channel_layers
from django.conf import settings

from mesh.client.daemon_client import exchange
from mesh.ledger.db import fast_sql
from mesh.models import Delivery
from mesh.protocol.ids import secret_hash

# These are the topics. Processes of different versions exchange their values.
ENTRIES = "entries"  # The inboxes of these agents grew.
DELIVERIES = "deliveries"  # Existing deliveries of these agents changed.
HOSTS = "hosts"  # These hosts were revoked, or their daemons need a new briefing.
HOST_CALLS = "host_calls"  # These calls to daemons were answered.
AGENTS = "agents"  # The status, name or token of these agents changed.
INTEGRATIONS = "integrations"  # These integrations were changed, paused or removed.
HELD_EVENTS = "held"  # These integrations have an event whose files are to be fetched.
COMMANDS = "commands"  # These integrations have a command from the operator's chat to obey.
REPLIES = "posts"  # These outbound posts are pending.
REQUESTS = "requests"  # These requests were opened.

# Redis publishes across its numbered databases, and may serve several meshes.
REDIS_GROUP = f"wakeups.{secret_hash(str(settings.DATABASES['default']['NAME']))[:16]}"

_NUDGE_TIMEOUT_SECONDS = 2
_CLOSE_TIMEOUT_SECONDS = 1
_PAUSE_AFTER_FAILURE_SECONDS = 10


class Change(NamedTuple):
    """One wake-up: a topic, and the pks of the rows that it is about."""

    topic: str
    pks: list[int]
    # These are the new deliveries themselves, by agent. They stay in this process, and save the dispatcher a query.
    fresh: Mapping[int, list[Delivery]] = {}


Subscriber = Callable[[Change], object]

_subscriber: Subscriber | None = None
_redis_paused_until = 0.0


def announce(topic: str, pks: Iterable[int | None], fresh: Mapping[int, list[Delivery]] | None = None) -> None:
    """Sends a wake-up once the current transaction has committed."""
    change = Change(topic, [pk for pk in set(pks) if pk is not None], fresh or {})
    if change.pks:
        fast_sql.database().on_commit(lambda: (_subscriber or _nudge_hub)(change), robust=True)


def subscribe(subscriber: Subscriber | None) -> None:
    """Hands this process's wake-ups to `subscriber`, on whichever thread commits. With None they go to the hub."""
    global _subscriber
    _subscriber = subscriber


@contextlib.asynccontextmanager
async def redis_layer() -> AsyncIterator[Any]:
    """Opens a channel layer of its own, and closes it afterwards."""
    layer = channel_layers.make_backend("default")
    try:
        yield layer
    finally:
        with contextlib.suppress(Exception):
            await asyncio.wait_for(layer.flush(), _CLOSE_TIMEOUT_SECONDS)
        # channels-redis hooks each layer into the loop's `close`, which would keep it alive and flush it again.
        vars(asyncio.get_running_loop()).pop("close", None)


async def broadcast(layer: Any, pks_by_topic: dict[str, list[int]], origin: str = "") -> None:
    """Sends wake-ups through Redis to every hub process."""
    await layer.group_send(REDIS_GROUP, {"type": "wakeups", "origin": origin, "topics": pks_by_topic})


def _nudge_hub(change: Change) -> None:
    """Tells the running hub, if there is one, and waits until it has heard."""
    if settings.CHANNEL_LAYERS:
        _broadcast_once(change)
        return
    line = json.dumps({"t": "nudge", "topic": change.topic, "keys": change.pks}).encode() + b"\n"
    with contextlib.suppress(OSError):
        exchange(settings.TRANSIT_FOLDER.hub_socket, line, _NUDGE_TIMEOUT_SECONDS)


def _broadcast_once(change: Change) -> None:
    """Broadcasts for a command or task. While Redis is away they go on without it, and the sweep finds their work."""
    global _redis_paused_until

    async def attempt() -> None:
        async with redis_layer() as layer, asyncio.timeout(_NUDGE_TIMEOUT_SECONDS):
            await broadcast(layer, {change.topic: change.pks})

    if time.monotonic() >= _redis_paused_until:
        try:
            asyncio.run(attempt())
        except Exception:
            _redis_paused_until = time.monotonic() + _PAUSE_AFTER_FAILURE_SECONDS
