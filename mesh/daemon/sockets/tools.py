"""The daemon's end of `transit.sock`: the calls of `transit mcp` and the commands."""

import asyncio
import functools

from mesh.daemon.app import Daemon
from mesh.daemon.delivery.handover import Handover
from mesh.daemon.handlers import Result
from mesh.daemon.sockets.clients import Client
from mesh.daemon.sockets.mcp import McpSession, can_serve
from mesh.protocol import schedules
from mesh.protocol.errors import invalid
from mesh.protocol.sockets import frames, local
from mesh.runtime.consumer import FrameConsumer
from mesh.runtime.sockets import LocalConnection


class ClientConsumer(FrameConsumer):
    """Serves one client's connection, and finds out whether the client has the answer to each of its waits."""

    vocabulary = local.FROM_CLIENT

    def __init__(self, daemon: Daemon) -> None:
        super().__init__()
        self._daemon = daemon
        self._line_bytes = 0
        self._mcp: McpSession | None = None
        self._handovers: dict[int | str, Handover] = {}
        self._unread: set[int | str] = set()  # Of the handovers, these will get no `shown` frame.

    async def connect(self) -> None:
        self._client = Client(self._daemon, self.scope["pid"])
        self._connection: LocalConnection = self.scope["connection"]
        self._connection.owes_answers = lambda: bool(self._calls)

    def closed(self) -> None:
        self._settle_what_was_read()
        for rid in list(self._handovers):
            self._settle(rid, is_shown=False)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        self._line_bytes = len(bytes_data or b"")
        await super().receive(text_data, bytes_data)
        if self._mcp:  # The rest of the connection is MCP.
            await self._mcp.serve(self._connection)

    def emit(self, frame: frames.Frame) -> None:
        """Writes at once, so that the connection knows of every answer that the client has yet to read."""
        self._connection.write(frames.encode(frame))
        if isinstance(frame, local.Result) and frame.error:
            self._settle(frame.rid, is_shown=False)

    def on_call(self, call: local.Call) -> None:
        if call.method == "mcp" and call.proto <= local.PROTO and can_serve():
            self._mcp = McpSession(self._daemon, self._client, call.caller)
            self.emit(local.Result(call.rid, result={}))
            return
        self._settle_what_was_read()  # The call must not find open what the last wait returned.
        self.serve_call(call.rid, functools.partial(self._call, call, self._line_bytes), local.Result)

    def on_cancel(self, cancel: local.Cancel) -> None:
        self.cancel_call(cancel.rid)
        self._settle(cancel.rid, is_shown=False)

    def on_shown(self, shown: local.Shown) -> None:
        self._settle(shown.rid, is_shown=True)

    def on_malformed(self, frame: frames.Malformed) -> None:
        rid = frame.fields.get("rid")
        error = invalid(f"The call is malformed: {frame.problem}.")
        self.emit(local.Result(rid if isinstance(rid, int | str) else 0, error=error.as_dict()))

    async def _call(self, call: local.Call, size: int) -> Result:
        outcome = await self._client.call(call, size)
        if not isinstance(outcome, Handover):
            return outcome
        self._settle(call.rid, is_shown=False)  # The client may have used this `rid` before.
        self._handovers[call.rid] = outcome
        if not call.confirms:
            self._unread.add(call.rid)
        self.tasks.start(self._follow(call.rid, outcome))
        return outcome.result

    async def _follow(self, rid: int | str, handover: Handover) -> None:
        for pause in schedules.reader_polls():
            await asyncio.sleep(pause)
            if handover.is_settled:
                break
            if not self._connection.has_input():  # What waits to be read may be a `cancel`.
                self._settle_what_was_read()
        if self._handovers.get(rid) is handover:
            self._settle(rid, is_shown=False)

    def _settle_what_was_read(self) -> None:
        if self._unread and self._connection.peer_has_read_all():
            for rid in list(self._unread):
                self._settle(rid, is_shown=True)

    def _settle(self, rid: int | str, is_shown: bool) -> None:
        self._unread.discard(rid)
        if handover := self._handovers.pop(rid, None):
            handover.settle(is_shown)
