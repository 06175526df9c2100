"""Local sockets for this user alone, each line of which reaches a Channels consumer as a WebSocket frame would."""

import asyncio
import contextlib
import os
import socket
import struct
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from mesh.protocol import limits

_LONGEST_PATH = 100  # Linux allows 107 bytes, macOS 103
_CONNECTIONS = 4096
_SOL_LOCAL, _LOCAL_PEERCRED, _LOCAL_PEERPID = 0, 1, 2  # macOS's <sys/un.h>


@contextlib.asynccontextmanager
async def serving(path: Path, consumer: Callable[[], Any]) -> AsyncIterator[None]:
    """Serves a consumer on `path`; its scope has the peer's `pid`. The caller holds the lock that owns the path."""
    connections: set[asyncio.StreamWriter] = set()

    async def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(writer)
        try:
            pid, uid = peer_credentials(writer.get_extra_info("socket"))
            if uid == os.geteuid() and len(connections) <= _CONNECTIONS:
                bridge = _Bridge(reader, writer)
                await consumer()({"type": "websocket", "pid": pid}, bridge.receive, bridge.send)
        except asyncio.CancelledError:
            pass  # the process is stopping, and asyncio would log a cancelled connection as a failure
        finally:
            connections.discard(writer)
            writer.close()

    server = await asyncio.start_unix_server(connected, sock=_bind(path), limit=limits.FRAME_BYTES, backlog=1024)
    try:
        yield
    finally:
        server.close()
        _remove(path)
        for writer in connections:
            writer.close()


def peer_credentials(connection: socket.socket) -> tuple[int, int]:
    """The pid and user id of the process at the other end, as the kernel knows them."""
    if sys.platform == "darwin":
        _, uid = struct.unpack_from("II", connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, 76))
        return connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID), uid
    pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, uid


def _bind(path: Path) -> socket.socket:
    _remove(path)
    too_long = len(os.fsencode(path.resolve())) > _LONGEST_PATH
    real = Path(tempfile.mkdtemp(prefix="transit-", dir="/tmp"), path.name) if too_long else path.resolve()
    listener = socket.socket(socket.AF_UNIX)
    mask = os.umask(0o177)
    try:
        listener.bind(str(real))
    finally:
        os.umask(mask)
    listener.listen()
    if too_long:
        path.symlink_to(real)
    return listener


def _remove(path: Path) -> None:
    if path.is_symlink() and (real := path.resolve()).is_socket():
        with contextlib.suppress(OSError):
            real.unlink()
            real.parent.rmdir()
    path.unlink(missing_ok=True)


class _Bridge:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer, self._opened = reader, writer, False

    async def receive(self) -> dict[str, Any]:
        if not self._opened:
            self._opened = True
            return {"type": "websocket.connect"}
        try:
            return {"type": "websocket.receive", "bytes": await self._next_line()}
        except (asyncio.IncompleteReadError, OSError):
            await asyncio.sleep(0)  # a peer that has only shut its sending side still gets what was emitted
            return {"type": "websocket.disconnect"}

    async def send(self, event: dict[str, Any]) -> None:
        if event["type"] == "websocket.close":
            self._writer.close()
        elif event["type"] == "websocket.send" and not self._writer.is_closing():
            self._writer.write(event["text"].encode() + b"\n")
            with contextlib.suppress(OSError):
                await self._writer.drain()

    async def _next_line(self) -> bytes:
        """A line over the limit is dropped as it arrives, and reads as an empty one."""
        oversized = False
        while True:
            try:
                line = await self._reader.readuntil(b"\n")
            except asyncio.LimitOverrunError as overrun:
                await self._reader.readexactly(overrun.consumed)
                oversized = True
            else:
                return b"" if oversized else line
