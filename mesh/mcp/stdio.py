"""`transit mcp`: the tools for a harness on this host."""

import asyncio
import os
from collections.abc import Collection
from typing import Any, NoReturn

from mesh.client.folder import data_folder
from mesh.mcp.callers import session_hints
from mesh.mcp.daemon_link import DaemonLink
from mesh.mcp.pipes import serve_standard_streams
from mesh.mcp.server import build_server
from mesh.protocol.harnesses import HarnessSpec
from mesh.protocol.tools import Tool
from mesh.runtime.tasks import Tasks

_PARENT = os.getppid()
_PARENT_POLL_SECONDS = 1
_LAST_CALLS_SECONDS, _LAST_CALLS_POLL_SECONDS = 3, 0.05


async def serve(harnesses: Collection[HarnessSpec]) -> None:
    link, tasks = DaemonLink(data_folder()), Tasks()
    under_way: list[Tool] = []

    async def call(context: Any, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
        under_way.append(tool)
        try:
            return await link.call(tool.name, arguments, session_hints(context, harnesses))
        finally:
            under_way.remove(tool)

    async def finish() -> None:
        """A script that pipes its calls in still gets their answers. A wait is not waited for."""
        for _ in range(round(_LAST_CALLS_SECONDS / _LAST_CALLS_POLL_SECONDS)):
            await asyncio.sleep(_LAST_CALLS_POLL_SECONDS)
            if all(tool.waits for tool in under_way):
                return

    tasks.start(_end_with_parent())
    await serve_standard_streams(build_server(call), finish)


async def _end_with_parent() -> NoReturn:
    """Another process may have inherited the other end of our input, and keep it open."""
    while os.getppid() == _PARENT:
        await asyncio.sleep(_PARENT_POLL_SECONDS)
    os._exit(0)
