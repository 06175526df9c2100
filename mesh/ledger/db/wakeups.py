"""Wake-ups. One only says "look at the ledger", so a lost one delays something and loses nothing."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any, NamedTuple

from channels.layers import channel_layers
from django.conf import settings
from django.db import transaction

from mesh.client.daemon_client import exchange
from mesh.models import Delivery
from mesh.protocol.ids import secret_hash

# Topics, with what their keys are.
ENTRIES = "entries"  # agents whose inbox grew
DELIVERIES = "deliveries"  # agents whose existing entries changed
HOSTS = "hosts"  # hosts that were revoked, or whose daemon needs a new briefing
AGENTS = "agents"  # agents whose status, name or credential changed
INTEGRATIONS = "integrations"
REPLIES = "posts"  # settlements with a reply to post

_NUDGE_TIMEOUT_SECONDS = 2


class Change(NamedTuple):
    topic: str
    pks: list[int]
    # The new entries themselves, by agent. They stay in this process, where they save the dispatcher a query.
    fresh: Mapping[int, list[Delivery]] = {}


def nudge_hub(change: Change) -> None:
    """Tells the running hub, if there is one, and waits until it has heard."""
    if settings.CHANNEL_LAYERS:
        send_once({change.topic: change.pks}, _NUDGE_TIMEOUT_SECONDS)
        return
    line = json.dumps({"t": "nudge", "topic": change.topic, "keys": change.pks}).encode() + b"\n"
    with contextlib.suppress(OSError):
        exchange(settings.TRANSIT_FOLDER.hub_socket, line, _NUDGE_TIMEOUT_SECONDS)


_listener: Callable[[Change], object] = nudge_hub


def subscribe(listener: Callable[[Change], object]) -> None:
    """The hub hears its own changes directly, on whichever thread committed them."""
    global _listener
    _listener = listener


def announce(topic: str, keys: Iterable[int | None], fresh: Mapping[int, list[Delivery]] | None = None) -> None:
    change = Change(topic, [key for key in set(keys) if key is not None], fresh or {})
    if change.pks:
        transaction.on_commit(lambda: _listener(change), robust=True)


Topics = dict[str, list[int]]

# Redis publishes across its numbered databases, and may serve several meshes.
GROUP = f"wakeups.{secret_hash(str(settings.DATABASES['default']['NAME']))[:16]}"
_CLOSE_SECONDS = 1
_PAUSE_AFTER_FAILURE_SECONDS = 10

_paused_until = 0.0


@contextlib.asynccontextmanager
async def fresh_layer() -> AsyncIterator[Any]:
    layer = channel_layers.make_backend("default")
    try:
        yield layer
    finally:
        with contextlib.suppress(Exception):
            await asyncio.wait_for(layer.flush(), _CLOSE_SECONDS)
        # channels-redis hooks each layer into the loop's `close`, which would keep it alive and flush it again.
        vars(asyncio.get_running_loop()).pop("close", None)


async def send(layer: Any, topics: Topics, origin: str = "") -> None:
    await layer.group_send(GROUP, {"type": "wakeups", "origin": origin, "topics": topics})


def send_once(topics: Topics, timeout_seconds: float) -> None:
    """For commands and tasks. Where Redis is away they go on without it, and the hub's sweep finds their work."""
    global _paused_until

    async def attempt() -> None:
        async with fresh_layer() as layer, asyncio.timeout(timeout_seconds):
            await send(layer, topics)

    if time.monotonic() >= _paused_until:
        try:
            asyncio.run(attempt())
        except Exception:
            _paused_until = time.monotonic() + _PAUSE_AFTER_FAILURE_SECONDS
