"""A tool call at the hub, from a daemon or over HTTP alike."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

from mesh.hub.app import hub
from mesh.hub.wakeups.subscriptions import wait_for
from mesh.ledger.agents.callers import Caller
from mesh.ledger.db import wakeups
from mesh.ledger.delivery.rendering import Entry
from mesh.ledger.handlers import authorise, run_tool
from mesh.ledger.messaging import inbox
from mesh.ledger.messaging.sending import Outgoing, Refusal
from mesh.ledger.operator import sign_in
from mesh.ledger.operator.feed import read_feed
from mesh.protocol import limits
from mesh.protocol.arguments import Argument
from mesh.protocol.tools import TOOLS, find_tool

_LOOK_AGAIN_SECONDS = 5  # in case a wake-up was lost


async def call_tool(caller: Caller, name: str, given: dict[str, Any]) -> dict[str, Any]:
    tool = find_tool(name)
    if name == "send_message":
        return await _send_message(Outgoing.from_arguments(caller, given))
    arguments = tool.read_arguments(given)
    if name == "wait_for_message":
        return await _wait_for_message(caller, **arguments)
    return await (hub.read if tool.read_only else hub.write)(run_tool, caller, tool, arguments)


async def _send_message(request: Outgoing) -> dict[str, Any]:
    outcome = await hub.commit(request)
    if isinstance(outcome, Refusal):
        raise outcome.error
    return outcome.as_result(request.key)


async def _wait_for_message(
    caller: Caller, after: int | None, reply_to: str | None, timeout_seconds: float
) -> dict[str, Any]:
    """It consumes nothing. For an agent with push, the daemon acknowledges what reaches a live caller."""
    tool, deadline = TOOLS["wait_for_message"], time.monotonic() + timeout_seconds

    def look() -> list[Entry]:
        return inbox.awaited_entries(authorise(caller, tool), after, reply_to)

    agent = await hub.read(authorise, caller, tool)
    with hub.wakeups.watching(wakeups.ENTRIES, wakeups.AGENTS, key=agent.pk) as changed:
        while not (entries := await hub.read(look)) and (left := deadline - time.monotonic()) > 0:
            await wait_for(changed, min(left, _LOOK_AGAIN_SECONDS))
    return {"entries": entries}


_AFTER, _LAST = Argument("after", "integer"), Argument("last", "integer")
_TAIL_POLL_SECONDS = 1  # a post that enters no inbox announces nothing


async def _admin(params: dict[str, Any]) -> dict[str, Any]:
    return await hub.write(sign_in.make_link)


async def _tail(params: dict[str, Any]) -> dict[str, Any]:
    """With a cursor, it waits for a message."""
    after, deadline = _AFTER.read(params.get("after")), time.monotonic() + limits.WAIT_SECONDS
    with hub.wakeups.watching(wakeups.ENTRIES) as changed:
        page = await hub.read(read_feed, after, _LAST.read(params.get("last")) or 0)
        while after is not None and not page["messages"] and (left := deadline - time.monotonic()) > 0:
            await wait_for(changed, min(left, _TAIL_POLL_SECONDS))
            page = await hub.read(read_feed, page["cursor"])
    return page


OPERATOR_METHODS: dict[str, Callable[[dict[str, Any]], Awaitable[dict[str, Any]]]] = {"admin": _admin, "tail": _tail}
