"""A tool call at the hub, from a daemon or over HTTP alike."""

import time
from typing import Any

from mesh.hub.app import hub
from mesh.hub.wakeups.subscriptions import wait_for
from mesh.ledger.agents.callers import Caller
from mesh.ledger.db import wakeups
from mesh.ledger.handlers import authorise, run_tool
from mesh.ledger.messaging.sending import Outgoing, Rejection
from mesh.protocol.tools import Handlers, Place, Tool

_LOOK_AGAIN_SECONDS = 5  # in case a wake-up was lost


# A handler here takes the place of the ledger's, for a tool that joins the writer's group commit.
HANDLERS = Handlers(Place.HUB)


async def call_tool(caller: Caller, tool: Tool, given: dict[str, Any]) -> dict[str, Any]:
    arguments = tool.read_arguments(given)
    if handler := HANDLERS.get(tool.name):
        return await handler(caller, **arguments)
    if tool.waits:
        return await _wait(caller, tool, arguments)
    run = hub.read if tool.read_only else hub.write
    return await run(run_tool, caller, tool, arguments)


@HANDLERS.register
async def send_message(caller: Caller, **arguments: Any) -> dict[str, Any]:
    request = Outgoing.from_arguments(caller, arguments)
    outcome = await hub.commit(request)
    if isinstance(outcome, Rejection):
        raise outcome.error
    return outcome.as_result(request.key)


async def _wait(caller: Caller, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Runs the tool whenever the caller's inbox grows, until it finds `entries` or its time is up."""
    deadline = time.monotonic() + arguments["timeout_seconds"]
    agent = await hub.read(authorise, caller, tool)
    with hub.wakeups.watching(wakeups.ENTRIES, wakeups.AGENTS, pk=agent.pk) as changed:
        while True:
            result = await hub.read(run_tool, caller, tool, arguments)
            left = deadline - time.monotonic()
            if result["entries"] or left <= 0:
                return result
            await wait_for(changed, min(left, _LOOK_AGAIN_SECONDS))
