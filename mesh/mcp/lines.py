"""Serves one MCP connection that is a stream of lines, with the SDK.

The SDK's own transport for standard input takes three trips to a thread for each call, and serves only one client.
"""

import json
from collections.abc import Awaitable, Callable
from typing import Any, Self

from mcp.server.runner import serve_loop
from mcp.shared.message import ServerMessageMetadata, SessionMessage
from mcp_types import JSONRPCNotification, jsonrpc_message_adapter
from pydantic import ValidationError

from mesh.mcp import messages
from mesh.mcp.messages import Ending, ending_in
from mesh.mcp.server import Backend, build_server
from mesh.protocol.sockets.broken_json import outer_members

NextLine = Callable[[], Awaitable[bytes | None]]  # None is the end.
Write = Callable[[bytes], object]
Ended = Callable[[Ending], object]


async def serve_lines(next_line: NextLine, write: Write, backend: Backend, ended: Ended) -> None:
    """Serves until the lines end. The backend's context has the size of the call's line as its `request`.

    `ended` hears that an answer was read, or a request given up, before any later line is read.
    """
    server = build_server(backend)
    options = server.create_initialization_options()
    outgoing: Any = _Output(write)
    incoming: Any = _Input(next_line, write, ended)
    if await incoming.opens_with_handshake():
        # `run` would choose this loop too, but pass each message to it through one more task.
        await serve_loop(server, incoming, outgoing, lifespan_state={}, init_options=options)
    else:
        await server.run(incoming, outgoing, options)


class _Stream:
    async def aclose(self) -> None:
        pass

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *failure: object) -> None:
        pass


class _Output(_Stream):
    def __init__(self, write: Write) -> None:
        self._write = write

    async def send(self, item: SessionMessage) -> None:
        self._write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode())


class _Input(_Stream):
    def __init__(self, next_line: NextLine, write: Write, ended: Ended) -> None:
        self._next_line = next_line
        self._write = write
        self._ended = ended
        self._first: SessionMessage | None = None

    async def opens_with_handshake(self) -> bool:
        self._first = await anext(self, None)
        return self._first is not None and getattr(self._first.message, "method", None) == "initialize"

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        if first := self._first:
            self._first = None
            return first
        while (line := await self._next_line()) is not None:
            try:
                message = jsonrpc_message_adapter.validate_json(line, by_name=False)
            except ValidationError as problem:
                self._refuse(line, is_json=problem.errors()[0]["type"] != "json_invalid")
                continue
            if isinstance(message, JSONRPCNotification) and (ending := ending_in(message.method, message.params)):
                self._ended(ending)
            return SessionMessage(message, ServerMessageMetadata(request_context=len(line)))
        raise StopAsyncIteration

    def _refuse(self, line: bytes, is_json: bool) -> None:
        if (id := outer_members(line).get("id")) is not None:
            code = messages.INVALID_REQUEST if is_json else messages.PARSE_ERROR
            refusal = messages.error_response(id, code, "The request is malformed, or nested too deeply.")
            self._write(json.dumps(refusal).encode())
