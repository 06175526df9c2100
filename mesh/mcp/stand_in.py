"""Serves MCP to one `transit mcp` in place of a daemon that is away, or too old to do so."""

import asyncio
import socket
from collections.abc import Collection
from typing import Any

from mesh.client.folder import DataFolder
from mesh.mcp.callers import session_hints
from mesh.mcp.daemon_link import DaemonLink
from mesh.mcp.lines import serve_lines
from mesh.protocol import limits
from mesh.protocol.adapters.harnesses import HarnessSpec
from mesh.protocol.tools import Tool


async def serve(connection: socket.socket, folder: DataFolder, harnesses: Collection[HarnessSpec]) -> None:
    reader, writer = await asyncio.open_unix_connection(sock=connection, limit=2 * limits.FRAME_BYTES)
    link = DaemonLink(folder)

    async def next_line() -> bytes | None:
        return await reader.readline() or None

    async def call(context: Any, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
        wait_id = context.request_id if tool.waits else None
        return await link.call(tool.name, tool.for_older_peer(arguments), session_hints(context, harnesses), wait_id)

    await serve_lines(next_line, lambda line: writer.write(line + b"\n"), call, link.settle_wait)
