"""The MCP server over stateless streamable HTTP. Whoever routes to it has checked Host, Origin and the credential."""

from typing import Any

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from mesh.mcp.server import build_server
from mesh.protocol.tools import Tool

# The key of the ASGI scope that holds an async function of a tool and its arguments, bound to the caller.
_CALL = "transit.call_tool"


async def _call_tool(context: Any, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    return await context.request.scope[_CALL](tool, arguments)


_server = build_server(_call_tool)


async def answer(scope: Any, receive: Any, send: Any, call_tool: Any) -> None:
    # Every answer is JSON, so a script that says nothing of what it accepts or sends need not be turned away.
    headers = [header for header in scope["headers"] if header[0] not in (b"accept", b"content-type")]
    headers += [(b"accept", b"application/json, text/event-stream"), (b"content-type", b"application/json")]
    # daphne has no lifespan in which to run a shared manager, and one for each request costs no more.
    manager = StreamableHTTPSessionManager(_server, stateless=True, json_response=True)
    async with manager.run():
        await manager.handle_request({**scope, "headers": headers, _CALL: call_tool}, receive, send)
