"""The tools that a daemon answers, or takes part in. It passes every other call on to the hub.

A handler takes the daemon and the calling agent, which is None for the operator, then the tool's arguments.
"""

import asyncio
import contextlib
from typing import Any

from mesh.daemon.app import Daemon
from mesh.daemon.delivery.queue import Wait
from mesh.daemon.sessions.model import LocalAgent
from mesh.protocol import wire
from mesh.protocol.addresses import OPERATOR, parse_name
from mesh.protocol.errors import TransitError
from mesh.protocol.tools import PERMISSIONS, Handlers, Place, Tool

Result = dict[str, Any]

HANDLERS = Handlers(Place.DAEMON)
_CONFIRM_NAME_SECONDS = 2


async def call_tool(daemon: Daemon, agent: LocalAgent | None, tool: Tool, given: dict[str, Any]) -> Result:
    arguments = tool.read_arguments(given)
    if Place.DAEMON in tool.runs_on:
        return await HANDLERS[tool.name](daemon, agent, **arguments)
    params = {name: value for name, value in arguments.items() if value is not None}
    return await ask_hub(daemon, agent, tool.name, params, arguments["timeout_seconds"] if tool.waits else 0)


async def ask_hub(
    daemon: Daemon, agent: LocalAgent | None, method: str, params: dict[str, Any], extra_seconds: float = 0
) -> Result:
    if agent:
        return await daemon.hub_link.call(daemon.address(agent), agent.id, method, params, extra_seconds)
    return await daemon.hub_link.call(OPERATOR, wire.OPERATOR_ID, method, params, extra_seconds)


@HANDLERS.register
async def send_message(daemon: Daemon, agent: LocalAgent | None, **arguments: Any) -> Result:
    return await daemon.sender.send(agent, arguments)


@HANDLERS.register
async def whoami(daemon: Daemon, agent: LocalAgent | None) -> Result:
    if not agent:
        return await ask_hub(daemon, None, "whoami", {})
    return {
        "address": daemon.address(agent),
        "host": daemon.host,
        "kind": "fleet",
        "connected": daemon.hub_link.connected,
        "adapter": agent.adapter,
        "permissions": list(PERMISSIONS),
    }


@HANDLERS.register
async def claim_name(daemon: Daemon, agent: LocalAgent | None, name: str, take_over: bool) -> Result:
    if not agent:
        raise TransitError("forbidden", f"The name of {OPERATOR} is fixed; call this from an agent's session.")
    name = parse_name(name.strip().lower().removesuffix(f"@{daemon.host}"))
    daemon.registry.check_claim(agent, name, take_over)
    await daemon.panes.rename(agent, name)
    agent = daemon.registry.claim(agent, name, take_over)
    await daemon.spool.flush()
    # The hub answers a call after all that was sent before it, so the new address then works everywhere.
    if daemon.hub_link.connected:
        with contextlib.suppress(TransitError, TimeoutError):
            await asyncio.wait_for(ask_hub(daemon, agent, "whoami", {}), _CONFIRM_NAME_SECONDS)
    return {"address": daemon.address(agent)}


@HANDLERS.register
async def wait_for_message(daemon: Daemon, agent: LocalAgent | None, **arguments: Any) -> Result:
    """Asks the hub, and keeps the entries that it returns from being pushed into the session as well."""
    if not agent:
        return await ask_hub(daemon, None, "wait_for_message", arguments, arguments["timeout_seconds"])
    queue = daemon.router.queue(agent)
    with queue.waiting(Wait(arguments["after"], arguments["reply_to"])):
        result = await ask_hub(daemon, agent, "wait_for_message", arguments, arguments["timeout_seconds"])
        for entry in result["entries"] if queue.adapter else ():
            queue.returned_by_wait(entry["id"], is_queued=entry["state"] == "queued")
            entry["state"] = "injected" if entry["state"] == "queued" else entry["state"]
    return result
