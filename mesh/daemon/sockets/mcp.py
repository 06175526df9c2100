"""Serves MCP on a connection to `transit.sock`, so that no session's `transit mcp` has to load the SDK."""

import asyncio
import functools
import importlib
from types import ModuleType
from typing import Any

from msgspec import structs

from mesh.client.start_up import loading
from mesh.daemon.app import Daemon
from mesh.daemon.delivery.handover import Handover
from mesh.daemon.handlers import Result
from mesh.daemon.sockets.clients import Client
from mesh.mcp import messages
from mesh.mcp.callers import session_hints
from mesh.protocol.sockets import local
from mesh.protocol.tools import Tool
from mesh.runtime.sockets import LocalConnection


class McpSession:
    """Answers one `transit mcp`, and hears from it whether the harness has read the answer to each wait."""

    def __init__(self, daemon: Daemon, client: Client, hints: local.Hints) -> None:
        self._daemon = daemon
        self._client = client
        self._hints = hints
        self._under_way: set[messages.RequestId] = set()
        self._handovers: dict[messages.RequestId, Handover] = {}

    async def serve(self, connection: LocalConnection) -> None:
        lines = await asyncio.shield(_loaded_sdk())
        try:
            async with self._client.as_tool_server(self._hints):
                await lines.serve_lines(connection.next_line, connection.write, self._call, self._ended)
        finally:
            for handover in self._handovers.values():
                handover.settle(is_shown=False)

    async def _call(self, context: Any, tool: Tool, arguments: dict[str, Any]) -> Result:
        id = context.request_id
        hints = structs.replace(self._hints, **session_hints(context, self._daemon.harnesses.specs))
        self._under_way.add(id)
        try:
            outcome = await self._client.call(
                local.Call(id, tool.name, params=arguments, caller=hints), context.request
            )
            was_cancelled = id not in self._under_way
        finally:
            self._under_way.discard(id)
        if not isinstance(outcome, Handover):
            return outcome
        if was_cancelled:
            outcome.settle(is_shown=False)
        self._handovers = {each: other for each, other in self._handovers.items() if not other.is_settled}
        self._handovers[id] = outcome
        return outcome.result

    def _ended(self, ending: messages.Ending) -> None:
        self._under_way.discard(ending.id)
        if handover := self._handovers.pop(ending.id, None):
            handover.settle(ending.is_shown)


def can_serve() -> bool:
    """Loading the SDK fails if Transit was upgraded or removed under the running daemon."""
    return not (_loaded_sdk().done() and _loaded_sdk().exception())


@functools.cache
def _loaded_sdk() -> asyncio.Future[ModuleType]:
    """The SDK takes a second and 35 MiB to load, so that waits for the first session, and is done off the loop."""
    return asyncio.ensure_future(asyncio.to_thread(_load_sdk))


def _load_sdk() -> ModuleType:
    with loading():
        return importlib.import_module("mesh.mcp.lines")
