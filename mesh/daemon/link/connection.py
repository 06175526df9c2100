"""One WebSocket to the hub, which notices bytes before they make a frame, and sends no faster than they arrive."""

import asyncio
import functools
from collections.abc import Callable, Iterable
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.frames import CTRL_OPCODES, Frame

from mesh.protocol.sockets import frames
from mesh.runtime.links import Pacer, Pulse


class HubConnection(ClientConnection):
    """`pulse` follows what comes in, and `on_arrival` is called whenever the hub has read up to another mark."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.pulse = Pulse()
        self.batching = False
        self.on_arrival: Callable[[], None] = lambda: None
        self._pacer = Pacer()
        self._mark_arrived = asyncio.Event()
        self._has_completed_something = False

    def data_received(self, data: bytes) -> None:
        self._has_completed_something = False
        super().data_received(data)
        if not self._has_completed_something:
            self.pulse.part_came()

    def process_event(self, event: Any) -> None:
        self._has_completed_something = True
        if not (isinstance(event, Frame) and event.opcode in CTRL_OPCODES):
            self.pulse.frame_came()
        super().process_event(event)

    async def send_now(self, outgoing: Iterable[frames.Frame]) -> None:
        for data in frames.pack(outgoing, self.batching):
            await self.send_counted(data)

    async def send_counted(self, data: bytes) -> None:
        await self.send(data, text=True)
        if mark := self._pacer.sent(len(data)):
            pong = asyncio.ensure_future(await self.ping())
            pong.add_done_callback(functools.partial(self._answered, mark))

    async def wait_for_room(self) -> None:
        while not self._pacer.room:
            self._mark_arrived.clear()
            await self._mark_arrived.wait()

    def _answered(self, mark: int, pong: asyncio.Future[float]) -> None:
        if not pong.cancelled() and not pong.exception():  # Otherwise the connection has closed.
            self._pacer.arrived(mark)
            self._mark_arrived.set()
            self.on_arrival()
