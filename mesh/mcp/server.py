"""The catalogue as an MCP server. It is the SDK's low-level one, because the other drops unknown arguments."""

import asyncio
import contextlib
import functools
import itertools
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import mcp_types as types
from mcp.server.lowlevel import Server

from mesh import __version__
from mesh.mcp.messages import tool_failure, tool_result, with_key
from mesh.protocol.results import describe, with_hints
from mesh.protocol.tools import INSTRUCTIONS, TOOLS, Tool, find_tool
from mesh.runtime.tasks import Tasks, as_transit_error

_PROGRESS_SECONDS = 2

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
            with _reporting_progress(context):
                result = with_hints(tool, await backend(context, tool, arguments))
            return tool_result(describe(tool, result), result)
        except Exception as failure:
            return tool_failure(as_transit_error(failure), arguments)

    server: Server[Any] = Server(
        "transit", version=__version__, instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )
    server.middleware.clear()  # the SDK's tracing, which nothing here collects
    return server


@contextlib.contextmanager
def _reporting_progress(context: Any) -> Iterator[None]:
    """Tells a client that has asked for progress that its call is still under way, so that it does not give up."""
    tasks = Tasks()
    if "progress_token" in (context.meta or {}):
        tasks.start(_report_progress(context))
    try:
        yield
    finally:
        tasks.cancel()


async def _report_progress(context: Any) -> None:
    await asyncio.sleep(1)
    for seconds in itertools.count(1, _PROGRESS_SECONDS):
        await context.session.report_progress(seconds)
        await asyncio.sleep(_PROGRESS_SECONDS)


@functools.cache
def _listing() -> types.ListToolsResult:
    return types.ListToolsResult(tools=[_describe_tool(tool) for tool in TOOLS.values()])


def _describe_tool(tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(
        title=tool.title,  # where the revision 2025-03-26 has it
        read_only_hint=tool.read_only,
        destructive_hint=tool.destructive,
        idempotent_hint=tool.idempotent or tool.read_only,
        open_world_hint=tool.open_world,
    )
    return types.Tool(
        name=tool.name, title=tool.title, description=tool.description, input_schema=tool.schema(), annotations=hints
    )
