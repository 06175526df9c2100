"""The catalogue as an MCP server. It is the SDK's low-level one, because the other drops unknown arguments."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

import mcp_types as types
from mcp.server.lowlevel import Server

from mesh import __version__
from mesh.protocol.ids import new_key
from mesh.protocol.results import describe
from mesh.protocol.tools import INSTRUCTIONS, TOOLS, Tool, find_tool
from mesh.runtime.tasks import as_transit_error

# Takes the request's context, the tool and its arguments as they came.
Backend = Callable[[Any, Tool, dict[str, Any]], Awaitable[dict[str, Any]]]


def build_server(backend: Backend) -> Server[Any]:
    listing = types.ListToolsResult(tools=[_describe_tool(tool) for tool in TOOLS.values()])

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return listing

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> Any:
        arguments = dict(params.arguments or {})
        try:
            tool = find_tool(params.name)
            if tool.keyed and arguments.get("message_id") in (None, ""):
                arguments["message_id"] = new_key(time.time())
            result = await backend(context, tool, arguments)
            return _result(describe(tool, result), result)
        except Exception as failure:
            error = as_transit_error(failure)
            if isinstance(key := arguments.get("message_id"), str):
                error = error.with_key(key)
            return _result(f"{error.code}: {error.message}", {"error": error.as_dict()}, is_error=True)

    server: Server[Any] = Server(
        "transit", version=__version__, instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )
    server.middleware.clear()  # the SDK's tracing, which nothing here collects
    return server


def _describe_tool(tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(read_only_hint=True) if tool.read_only else None
    return types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema(), annotations=hints)


def _result(text: str, structured: dict[str, Any], is_error: bool = False) -> dict[str, Any]:
    """A `CallToolResult` as the SDK would dump it, which it does anyway before it checks a result."""
    content = [{"type": "text", "text": text}]
    return {"content": content, "structuredContent": structured, "isError": is_error, "resultType": "complete"}
