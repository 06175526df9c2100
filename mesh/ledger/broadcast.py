"""Wake-ups for every hub process, through the channel layer. They name rows, and never carry a message."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import Any

from channels.layers import channel_layers
from django.conf import settings

from mesh.protocol.ids import secret_hash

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


def send_once(topics: Topics, patience_seconds: float) -> None:
    """For commands and tasks. Where Redis is away they go on without it, and the hub's sweep finds their work."""
    global _paused_until

    async def attempt() -> None:
        async with fresh_layer() as layer, asyncio.timeout(patience_seconds):
            await send(layer, topics)

    if time.monotonic() >= _paused_until:
        try:
            asyncio.run(attempt())
        except Exception:
            _paused_until = time.monotonic() + _PAUSE_AFTER_FAILURE_SECONDS
