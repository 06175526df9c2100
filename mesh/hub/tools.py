"""A tool call at the hub, from a daemon or over HTTP alike."""

import time
from typing import Any

from mesh.hub.hub import hub
from mesh.hub.wakeups import wait_for
from mesh.ledger import changes, inbox
from mesh.ledger.callers import Caller
from mesh.ledger.presentation import Entry
from mesh.ledger.sending import Outgoing, Refusal
from mesh.ledger.tools import authorise, run_tool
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
    with hub.wakeups.watching(changes.ENTRIES, changes.AGENTS, key=agent.pk) as changed:
        while not (entries := await hub.read(look)) and (left := deadline - time.monotonic()) > 0:
            await wait_for(changed, min(left, _LOOK_AGAIN_SECONDS))
    return {"entries": entries}
