"""Holds a host's deliveries back while its link is full, so that answers and pings need not wait behind a backlog."""

import asyncio
import functools
from collections import deque
from collections.abc import Callable
from typing import Protocol

from mesh.protocol.sockets import wire
from mesh.runtime.links import Pacer, Pulse
from mesh.runtime.tasks import settle

SOCKET = "transit.socket"  # The server puts a `Socket` into a WebSocket's scope under this key.

Pushed = wire.Deliver | wire.QuietHeld


class Socket(Protocol):
    """What ASGI does not tell of a WebSocket."""

    pulse: Pulse

    def ping(self, answered: Callable[[], object]) -> None: ...
    def allow_slow_close(self, seconds: float) -> None: ...


class Downlink:
    """Passes on what the lanes push, in order, as the pacer makes room. Other frames go at once, and use room."""

    def __init__(self, socket: Socket, emit: Callable[[Pushed], None]) -> None:
        self._socket = socket
        self._emit = emit
        self.pacer = Pacer()
        self._held: deque[Pushed | asyncio.Future[None]] = deque()
        self._emitted_size = 0  # of the deliveries that are about to be sent

    def push(self, frame: Pushed) -> None:
        self._held.append(frame)
        self._release()

    async def flush(self) -> None:
        """Returns once the deliveries that are held now have been emitted."""
        if self._held:
            self._held.append(reached := asyncio.get_running_loop().create_future())
            await reached

    def sent(self, size: int) -> None:
        """Call it after each write to the socket."""
        self._emitted_size = max(0, self._emitted_size - size)
        if mark := self.pacer.sent(size):
            self._socket.ping(functools.partial(self._arrived, mark))
        self._release()

    def _arrived(self, mark: int) -> None:
        self.pacer.arrived(mark)
        self._release()

    def _release(self) -> None:
        while self._held:
            item = self._held[0]
            if isinstance(item, asyncio.Future):
                settle(item, None)
            elif isinstance(item, wire.QuietHeld):
                self._emit(item)
            elif self._emitted_size < self.pacer.room:
                self._emitted_size += len(item.envelope)
                self._emit(item)
            else:
                return
            self._held.popleft()
