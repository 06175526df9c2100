"""The catalogue as an MCP server. It is the SDK's low-level one, because the other drops unknown arguments."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any

import mcp_types as types
from mcp.server.lowlevel import Server

from mesh import __version__
from mesh.mcp.messages import tool_failure, tool_result, with_key
from mesh.protocol.results import describe
from mesh.protocol.tools import INSTRUCTIONS, TOOLS, Tool, find_tool
from mesh.runtime.tasks import as_transit_error

# Takes the request's context, the tool and its arguments as they came.
Backend = Callable[[Any, Tool, dict[str, Any]], Awaitable[dict[str, Any]]]


def build_server(backend: Backend) -> Server[Any]:
    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return _listing()

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> Any:
        arguments = dict(params.arguments or {})
        try:
            tool = find_tool(params.name)
            arguments = with_key(tool, arguments)
            result = await backend(context, tool, arguments)
            return tool_result(describe(tool, result), result)
        except Exception as failure:
            return tool_failure(as_transit_error(failure), arguments)

    server: Server[Any] = Server(
        "transit", version=__version__, instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )
    server.middleware.clear()  # the SDK's tracing, which nothing here collects
    return server


@functools.cache
def _listing() -> types.ListToolsResult:
    return types.ListToolsResult(tools=[_describe_tool(tool) for tool in TOOLS.values()])


def _describe_tool(tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(read_only_hint=True) if tool.read_only else None
    return types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema(), annotations=hints)
