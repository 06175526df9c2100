"""What an operator host may ask of the hub besides the tools."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

from mesh.hub.hub import hub
from mesh.hub.wakeups import wait_for
from mesh.ledger import changes, sign_in
from mesh.ledger.feed import read_feed
from mesh.protocol import limits
from mesh.protocol.arguments import Argument

_AFTER, _LAST = Argument("after", "integer"), Argument("last", "integer")
_LOOK_AGAIN_SECONDS = 1  # a post that enters no inbox announces nothing


async def _admin(params: dict[str, Any]) -> dict[str, Any]:
    return await hub.write(sign_in.make_link)


async def _tail(params: dict[str, Any]) -> dict[str, Any]:
    """With a cursor, it waits for a message."""
    after, deadline = _AFTER.read(params.get("after")), time.monotonic() + limits.WAIT_SECONDS
    with hub.wakeups.watching(changes.ENTRIES) as changed:
        page = await hub.read(read_feed, after, _LAST.read(params.get("last")) or 0)
        while after is not None and not page["messages"] and (left := deadline - time.monotonic()) > 0:
            await wait_for(changed, min(left, _LOOK_AGAIN_SECONDS))
            page = await hub.read(read_feed, page["cursor"])
    return page


OPERATOR_METHODS: dict[str, Callable[[dict[str, Any]], Awaitable[dict[str, Any]]]] = {"admin": _admin, "tail": _tail}
