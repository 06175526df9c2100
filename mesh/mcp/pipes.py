"""The MCP transport on standard input and output.

The SDK's own takes three trips to a thread and two between tasks for each call, which nearly doubles its cost.
"""

import asyncio
import os
import stat
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Self

from mcp.server._malformed import check_request_id, error_reply
from mcp.server.lowlevel import Server
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp_types import INVALID_REQUEST, PARSE_ERROR, ErrorData, JSONRPCError, jsonrpc_message_adapter
from pydantic import ValidationError

from mesh.protocol.broken_json import outer_members

_CHUNK = 1 << 16


async def serve_standard_streams(server: Server[Any], finish: Callable[[], Awaitable[None]]) -> None:
    """A file or terminal cannot be polled, and gets the SDK's own transport.

    `finish` is awaited at the end of the input, since the SDK then abandons the calls that are under way.
    """
    mode, options = os.fstat(0).st_mode, server.create_initialization_options()
    if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        async with stdio_server() as (read, write):
            await server.run(read, write, options)
        return
    outgoing: Any = _Output()
    incoming: Any = _Input(_lines(finish), outgoing)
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
    def __init__(self) -> None:
        os.set_blocking(1, True)
        self._file = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # a stray print must not reach the harness

    async def send(self, item: SessionMessage) -> None:
        self._file.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
        self._file.flush()


class _Input(_Stream):
    def __init__(self, lines: AsyncIterator[str], output: _Output) -> None:
        self._lines, self._output = lines, output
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
        while True:
            line = await anext(self._lines)
            try:
                message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                check_request_id(message, line)
            except ValidationError as problem:
                await self._refuse(line, problem)
            else:
                return SessionMessage(message)

    async def _refuse(self, line: str, problem: ValidationError) -> None:
        members = outer_members(line)
        if "id" in members and "method" in members:
            is_json = problem.errors()[0]["type"] != "json_invalid"
            error = ErrorData(code=INVALID_REQUEST if is_json else PARSE_ERROR, message="The request cannot be read.")
            await self._output.send(SessionMessage(JSONRPCError(jsonrpc="2.0", id=members["id"], error=error)))
        elif reply := error_reply(line, problem):
            await self._output.send(SessionMessage(reply))


async def _lines(finish: Callable[[], Awaitable[None]]) -> AsyncIterator[str]:
    loop = asyncio.get_running_loop()
    chunks: asyncio.Queue[bytes] = asyncio.Queue()

    def read() -> None:
        try:
            chunk = os.read(0, _CHUNK)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        chunks.put_nowait(chunk)
        if not chunk:
            loop.remove_reader(0)

    loop.add_reader(0, read)
    os.set_blocking(0, True)  # uvloop has unset that, and standard output may be the same socket
    started = bytearray()
    while chunk := await chunks.get():
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield (started + end).decode("utf-8-sig", errors="replace")
            started.clear()
        started += rest
    if started:
        yield started.decode("utf-8-sig", errors="replace")
    await finish()
