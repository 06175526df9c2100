import asyncio
import contextlib
from collections.abc import Iterator

from mesh.hub.http import Receive


@contextlib.contextmanager
def departure(receive: Receive, waking: asyncio.Event | None = None) -> Iterator[asyncio.Task[None]]:
    """A task that ends, and sets `waking`, when the client has gone. It discards what is left of the request."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        if waking:
            waking.set()

    task = asyncio.create_task(watch())
    try:
        yield task
    finally:
        task.cancel()
