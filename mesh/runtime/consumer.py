"""The base of every Channels consumer that speaks in frames."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar

from channels.generic.websocket import AsyncWebsocketConsumer

from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.sockets import frames
from mesh.runtime.tasks import Tasks, as_transit_error, log_unexpected

_UNSENT_FRAMES = 20_000

Answer = Callable[..., frames.Frame]


class FrameConsumer(AsyncWebsocketConsumer):
    """Calls `on_<type>(frame)` for each frame. A handler never waits, so nothing holds up the frames behind it."""

    vocabulary: ClassVar[frames.Vocabulary]
    batching = False
    calls_at_once = 1000
    scope: Any

    def __init__(self) -> None:
        super().__init__()
        self.tasks = Tasks(on_failure=self._give_up)
        self.closing = False
        self._has_given_up = False
        self._close_code: int | None = None
        self._unsent: list[frames.Frame] = []
        self._has_work = asyncio.Event()
        self._calls: dict[int | str, asyncio.Task[None]] = {}

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        # Channels' own loop visits its one database thread for every event, where slow work would stall us all.
        self.scope, self.base_send = scope, send
        self.tasks.start(self._keep_sending())
        try:
            while (event := await receive())["type"] != "websocket.disconnect":
                handler = self.websocket_receive if event["type"] == "websocket.receive" else self.websocket_connect
                await handler(event)
        finally:
            self.closing = True
            self.tasks.cancel()
            self.closed()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        for frame in self.vocabulary.decode(text_data or bytes_data or ""):
            if self.closing:
                return
            try:
                self.handle(frame)
            except Exception as failure:
                log_unexpected(failure)

    def handle(self, frame: frames.Frame) -> None:
        getattr(self, f"on_{frame.__struct_config__.tag}")(frame)

    def on_malformed(self, frame: frames.Malformed) -> None:
        pass

    def sent(self, size: int) -> None:
        """Is told of the bytes of each write."""

    def closed(self) -> None:
        pass

    def emit(self, frame: frames.Frame) -> None:
        if self.closing:
            return
        self._unsent.append(frame)
        self._has_work.set()
        if len(self._unsent) > _UNSENT_FRAMES:
            self.hang_up()

    def hang_up(self, code: int | None = None) -> None:
        """Closes the connection after what has been emitted."""
        if not self.closing:
            self.closing, self._close_code = True, code
            self._has_work.set()

    def serve_call(self, rid: int | str, work: Callable[[], Awaitable[dict[str, Any]]], answer: Answer) -> None:
        """Runs a call beside the others, and emits `answer(rid, result=...)` or `answer(rid, error=...)`."""
        if len(self._calls) >= self.calls_at_once:
            message = f"{self.calls_at_once:,} calls are under way; retry when some have ended."
            self.emit(answer(rid, error=TransitError("rate_limited", message).as_dict()))
        elif rid in self._calls:
            self.emit(answer(rid, error=invalid("A call with this rid is under way; use another.").as_dict()))
        else:
            self._calls[rid] = self.tasks.start(self._answer(rid, work, answer))

    def cancel_call(self, rid: int | str) -> None:
        if call := self._calls.pop(rid, None):
            call.cancel()

    def _give_up(self) -> None:
        """Closes a connection that has lost one of its tasks, so that the peer makes a new one."""
        if not self._has_given_up:
            self.closing = self._has_given_up = True
            self.tasks.start(self.close())

    async def _answer(self, rid: int | str, work: Callable[[], Awaitable[dict[str, Any]]], answer: Answer) -> None:
        try:
            frame = answer(rid, result=await work())
            if len(frames.encode(frame)) > limits.FRAME_BYTES:
                raise TransitError("body_too_large", "The answer is over 1 MiB; ask for less at a time.")
        except Exception as failure:
            frame = answer(rid, error=as_transit_error(failure).as_dict())
        self._calls.pop(rid, None)
        self.emit(frame)

    async def _keep_sending(self) -> None:
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            unsent, self._unsent, closing = self._unsent, [], self.closing
            for data in frames.pack(unsent, self.batching):
                await self.send(text_data=data.decode())
                self.sent(len(data))
            if closing:
                await self.close(self._close_code)
                return
