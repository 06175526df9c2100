"""The MCP server over stateless streamable HTTP. Whoever routes to it has checked Host, Origin and the credential."""

import json
import re
from collections import deque
from typing import Any

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from mesh.mcp.messages import progress_token_of
from mesh.mcp.server import build_server
from mesh.protocol.tools import TOOLS, Tool

# The key of the ASGI scope that holds an async function of a tool and its arguments, bound to the caller.
_CALL = "transit.call_tool"
_REFUSED = re.compile(rb";\s*q=0(\.0*)?\s*$")  # in an Accept header


async def _call_tool(context: Any, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    return await context.request.scope[_CALL](tool, arguments)


_server = build_server(_call_tool)


async def answer(scope: Any, receive: Any, send: Any, call_tool: Any) -> None:
    streams = False
    if _accepts_events(scope):
        body, receive = await _peek(receive)
        streams = _is_wait_with_progress(body)
    # Any other answer is JSON, so a script that says nothing of what it accepts or sends need not be turned away.
    headers = [header for header in scope["headers"] if header[0] not in (b"accept", b"content-type")]
    headers += [(b"accept", b"application/json, text/event-stream"), (b"content-type", b"application/json")]
    # daphne has no lifespan in which to run a shared manager, and one for each request costs no more.
    manager = StreamableHTTPSessionManager(_server, stateless=True, json_response=not streams)
    async with manager.run():
        await manager.handle_request({**scope, "headers": headers, _CALL: call_tool}, receive, send)


def _accepts_events(scope: Any) -> bool:
    """Only a client that names them counts: curl accepts `*/*`, and its script expects JSON."""
    accepted = b",".join(value for name, value in scope["headers"] if name == b"accept").lower()
    return any(b"text/event-stream" in each and not _REFUSED.search(each) for each in accepted.split(b","))


async def _peek(receive: Any) -> tuple[bytes, Any]:
    """Reads the request's body, which the web server has limited. Gives it, and a `receive` that gives it again."""
    events = deque([await receive()])
    while events[-1].get("more_body"):
        events.append(await receive())

    async def again() -> Any:
        return events.popleft() if events else await receive()

    return b"".join(event.get("body", b"") for event in events), again


def _is_wait_with_progress(body: bytes) -> bool:
    if b"progressToken" not in body:
        return False
    try:
        request = json.loads(body)
        return TOOLS[request["params"]["name"]].waits and progress_token_of(request) is not None
    except (ValueError, RecursionError, KeyError, TypeError):
        return False  # The SDK says what is wrong with it.
