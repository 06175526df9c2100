"""Local sockets for this user alone, each line of which reaches a Channels consumer as a WebSocket frame would."""

import asyncio
import contextlib
import os
import socket
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from mesh.client import readers
from mesh.client.system import peer_credentials
from mesh.protocol import limits
from mesh.runtime.tasks import Tasks

_LONGEST_PATH = 100  # Linux allows 107 bytes, macOS 103
_LINES_PER_TURN = 16
_COSTLY_TURN_SECONDS = 0.01
_HALF_CLOSED_POLL_SECONDS = 0.02


@contextlib.asynccontextmanager
async def serving(path: Path, consumer: Callable[[], Any]) -> AsyncIterator[None]:
    """Serves a consumer on `path`. The caller holds the lock that owns the path.

    The consumer's scope has the peer's `pid`, and the LocalConnection as `connection`.
    """
    listener = _Listener(consumer)
    loop = asyncio.get_running_loop()
    server = await loop.create_unix_server(lambda: LocalConnection(listener), sock=_bind(path), backlog=1024)
    try:
        yield
    finally:
        server.close()
        _remove(path)
        listener.close()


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


class _Listener:
    """Keeps the connections to one socket within its limits: on their number, and on what they buffer together."""

    def __init__(self, consumer: Callable[[], Any]) -> None:
        self._consumer = consumer
        self._tasks = Tasks()
        self._buffered: dict[LocalConnection, int] = {}
        self._all_buffered = 0
        self._per_client: Counter[int] = Counter()

    def has_room_for(self, pid: int) -> bool:
        has_room = len(self._buffered) < limits.CONNECTIONS_PER_SOCKET
        return has_room and self._per_client[pid] < limits.CONNECTIONS_PER_CLIENT

    def add(self, connection: "LocalConnection") -> None:
        self._buffered[connection] = 0
        self._per_client[connection.pid] += 1
        self._tasks.start(connection.serve(self._consumer()))

    def remove(self, connection: "LocalConnection") -> None:
        if connection in self._buffered:
            self._all_buffered -= self._buffered.pop(connection)
            self._per_client[connection.pid] -= 1
            if not self._per_client[connection.pid]:
                del self._per_client[connection.pid]

    def note_buffered(self, connection: "LocalConnection", size: int) -> None:
        if connection in self._buffered:
            self._all_buffered += size - self._buffered[connection]
            self._buffered[connection] = size
        while self._all_buffered > limits.BUFFERED_BYTES_PER_SOCKET:
            self._drop_the_greediest()

    def close(self) -> None:
        for connection in list(self._buffered):
            connection.close()

    def _drop_the_greediest(self) -> None:
        """Drops the fullest connection of the client that buffers the most, so that no other client suffers."""
        by_client: Counter[int] = Counter()
        for connection, size in self._buffered.items():
            by_client[connection.pid] += size
        [(pid, _)] = by_client.most_common(1)
        fullest = max((each for each in self._buffered if each.pid == pid), key=self._buffered.__getitem__)
        self.remove(fullest)
        fullest.drop()


class LocalConnection(asyncio.Protocol):
    """Carries lines between one peer and its consumer, in turns with the other connections."""

    def __init__(self, listener: _Listener) -> None:
        self.pid = 0
        # A peer that has only stopped sending keeps its connection for as long as this says yes.
        self.owes_answers: Callable[[], bool] = lambda: False
        self._listener = listener
        self._input = bytearray()
        self._arrived = asyncio.Event()
        self._is_open = False
        self._is_paused = False
        self._is_skipping = False  # the rest of a line that is too long
        self._has_ended = False
        self._turn_began = 0.0
        self._lines_in_turn = 0

    # What a consumer can ask

    async def next_line(self) -> bytes | None:
        """Gives None at the end."""
        await self._let_others_have_a_turn()
        while (line := self._take_line()) is None:
            if self._has_ended:
                await self._finish_answering()
                return None
            await self._await_input()
        self._lines_in_turn += 1
        return line

    def write(self, line: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(line + b"\n")
            self._note_buffered()

    def peer_has_read_all(self) -> bool:
        if self._transport.is_closing() or self._transport.get_write_buffer_size():
            return False
        return readers.has_read_all(self._descriptor)

    def has_input(self) -> bool:
        return bool(self._input) or (not self._transport.is_closing() and readers.has_input(self._descriptor))

    def close(self) -> None:
        """Closes the connection once the peer has been sent all that was written."""
        self._transport.close()
        self._end()

    def drop(self) -> None:
        self._input.clear()
        self._transport.abort()
        self._end()

    # What the event loop calls

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        peer = transport.get_extra_info("socket")
        self._descriptor = peer.fileno()
        with contextlib.suppress(OSError):  # macOS cannot name a peer that has gone already.
            self.pid, uid = peer_credentials(peer)
            if uid == os.geteuid() and self._listener.has_room_for(self.pid):
                transport.set_write_buffer_limits(0)  # so that `resume_writing` says when the buffer is empty
                self._listener.add(self)
                return
        transport.close()

    def data_received(self, data: bytes) -> None:
        if self._is_skipping:
            _, newline, data = data.partition(b"\n")
            self._is_skipping = not newline
        if self._arrived.is_set() and not self._is_paused:  # The consumer has yet to deal with what came before.
            self._is_paused = True
            self._transport.pause_reading()
        self._input += data
        self._arrived.set()
        self._note_buffered()

    def eof_received(self) -> bool:
        self._end()
        return True

    def resume_writing(self) -> None:
        self._note_buffered()

    def connection_lost(self, failure: Exception | None) -> None:
        self._listener.remove(self)
        self._end()

    # The consumer's ASGI

    async def serve(self, consumer: Any) -> None:
        try:
            await consumer({"type": "websocket", "pid": self.pid, "connection": self}, self._receive, self._send)
        finally:
            self._transport.close()

    async def _receive(self) -> dict[str, Any]:
        if not self._is_open:
            self._is_open = True
            self._begin_turn()
            return {"type": "websocket.connect"}
        line = await self.next_line()
        return {"type": "websocket.disconnect"} if line is None else {"type": "websocket.receive", "bytes": line}

    async def _send(self, event: dict[str, Any]) -> None:
        if event["type"] == "websocket.close":
            self.close()
        elif event["type"] == "websocket.send":
            self.write(event["text"].encode())

    def _take_line(self) -> bytes | None:
        """Of a line over the limit, gives the start as soon as that is known, so that it can be refused at once."""
        end = self._input.find(b"\n")
        if 0 <= end <= limits.FRAME_BYTES:
            line = bytes(self._input[:end])
        elif len(self._input) > limits.FRAME_BYTES:
            line = bytes(self._input[: limits.FRAME_BYTES]) + b"\0"  # No JSON ends in a NUL.
        else:
            return None
        self._is_skipping = self._is_skipping or end < 0
        del self._input[: end + 1 if end >= 0 else None]
        self._note_buffered()
        return line

    async def _await_input(self) -> None:
        self._arrived.clear()
        if self._is_paused and not self._transport.is_closing():
            self._is_paused = False
            self._transport.resume_reading()
        await self._arrived.wait()
        self._begin_turn()

    async def _let_others_have_a_turn(self) -> None:
        """After lines that were costly to parse, the others get as much time as those took."""
        spent = time.thread_time() - self._turn_began
        if spent > _COSTLY_TURN_SECONDS or self._lines_in_turn >= _LINES_PER_TURN:
            await asyncio.sleep(spent if spent > _COSTLY_TURN_SECONDS else 0)
            self._begin_turn()

    def _begin_turn(self) -> None:
        self._turn_began = time.thread_time()
        self._lines_in_turn = 0

    async def _finish_answering(self) -> None:
        await asyncio.sleep(0)  # This lets out what the consumer has just emitted.
        while self.owes_answers() and not self._transport.is_closing() and not readers.has_hung_up(self._descriptor):
            await asyncio.sleep(_HALF_CLOSED_POLL_SECONDS)

    def _end(self) -> None:
        self._has_ended = True
        self._arrived.set()

    def _note_buffered(self) -> None:
        if not self._transport.is_closing():
            self._listener.note_buffered(self, len(self._input) + self._transport.get_write_buffer_size())
