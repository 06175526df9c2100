"""`POST /mcp`: the tools, for whoever holds a guest's token or an OAuth client's."""

import asyncio
import functools
import importlib
from types import ModuleType
from typing import Any

from mesh.hub.app import hub
from mesh.hub.calls import CALLS_UNDER_WAY, call_tool
from mesh.hub.http.asgi import Receive, Scope, Send, bearer_token, departure, endpoint
from mesh.hub.http.credentials import Credential, authenticate
from mesh.ledger.agents.callers import Caller
from mesh.ledger.db import wakeups
from mesh.protocol import limits
from mesh.protocol.tools import Tool
from mesh.runtime.sharing import Allowance, Turns

_waits = Allowance(limits.WAITS_PER_GUEST, "waits under way")
_turns = Turns(1)  # A flood of requests with one token thus queues here, and not ahead of everybody's.


@endpoint("POST")
async def mcp(scope: Scope, receive: Receive, send: Send) -> None:
    token = bearer_token(scope)
    async with _turns.of(token):
        credential = await hub.read(authenticate, token)
    transport = await asyncio.shield(_transport())
    await transport.answer(scope, receive, send, functools.partial(_call, credential, receive))


@functools.cache
def _transport() -> "asyncio.Future[ModuleType]":
    """The SDK takes a second and 30 MiB to load, which a hub without guests is spared."""
    return asyncio.ensure_future(asyncio.to_thread(importlib.import_module, "mesh.mcp.http"))


async def _call(credential: Credential, receive: Receive, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    guest = credential.guest
    with CALLS_UNDER_WAY.using(Caller.of(guest)):
        if not tool.waits:
            return await call_tool(Caller.of(guest), tool, arguments)
        with _waits.using(guest.pk):
            return await _wait(credential, receive, tool, arguments)


async def _wait(credential: Credential, receive: Receive, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Ends the wait if it outlasts the credential that began it, or its client."""
    guest = credential.guest
    waiting = asyncio.ensure_future(call_tool(Caller.of(guest), tool, arguments))
    try:
        with hub.wakeups.watching(wakeups.AGENTS, pk=guest.pk) as changed, departure(receive, changed) as gone:
            waiting.add_done_callback(lambda _: changed.set())
            while not gone.done():
                await changed.wait()
                changed.clear()
                await hub.read(credential.confirm)
                if waiting.done():
                    return waiting.result()
            return {"entries": []}
    finally:
        if not waiting.cancel() and not waiting.cancelled():
            waiting.exception()  # Otherwise asyncio would log it as never retrieved.
