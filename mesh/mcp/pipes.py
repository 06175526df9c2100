"""Standard input and output on the event loop. The SDK's own take three trips to a thread for each call."""

import asyncio
import os
import stat
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

_CHUNK = 1 << 16


def standard_streams(finish: Callable[[], Awaitable[None]]) -> dict[str, Any]:
    """Arguments for the SDK's `stdio_server`. A file or terminal cannot be polled, and gets the SDK's own.

    `finish` is awaited at the end of the input, since the SDK then abandons the calls that are under way.
    """
    mode = os.fstat(0).st_mode
    return {"stdin": _lines(finish), "stdout": _Output()} if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) else {}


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


class _Output:
    def __init__(self) -> None:
        os.set_blocking(1, True)
        self._file = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # a stray print must not reach the harness

    async def write(self, text: str) -> None:
        self._file.write(text.encode())

    async def flush(self) -> None:
        self._file.flush()
