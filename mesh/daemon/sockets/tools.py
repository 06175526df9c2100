"""The daemon's end of `transit.sock`: the calls of `transit mcp` and the commands."""

import asyncio
import contextlib
import functools

from mesh.daemon.app import Daemon
from mesh.daemon.handlers import Result, ask_hub, call_tool
from mesh.protocol import frames, local
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.tools import TOOLS, find_tool
from mesh.runtime.consumer import FrameConsumer

_OPERATOR_WAIT_SECONDS = 30


class ClientConsumer(FrameConsumer):
    vocabulary = local.FROM_CLIENT

    def __init__(self, daemon: Daemon) -> None:
        super().__init__()
        self._daemon = daemon

    async def connect(self) -> None:
        self._ancestors = self._daemon.harnesses.ancestry(self.scope["pid"])

    def on_call(self, call: local.Call) -> None:
        self.serve_call(call.rid, functools.partial(self._call, call), local.Result)

    def on_cancel(self, cancel: local.Cancel) -> None:
        self.cancel_call(cancel.rid)

    def on_malformed(self, frame: frames.Malformed) -> None:
        rid = frame.fields.get("rid")
        error = invalid(f"The call is malformed: {frame.problem}.")
        self.emit(local.Result(rid if isinstance(rid, int | str) else 0, error=error.as_dict()))

    async def _call(self, call: local.Call) -> Result:
        daemon = self._daemon
        if call.proto > local.PROTO:
            raise TransitError("daemon_unavailable", "The running daemon is older than this command; restart it.")
        if not daemon.hub_link.first_try_over.is_set():  # a daemon that has just started is not one whose hub is away
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(daemon.hub_link.first_try_over.wait(), 1)
        if call.method == "status":
            return daemon.status()
        if call.method not in TOOLS and call.caller.as_operator:
            await daemon.callers.identify(self._ancestors, call)
            return await ask_hub(daemon, None, call.method, call.params, _OPERATOR_WAIT_SECONDS)

        tool = find_tool(call.method)
        agent = await daemon.callers.identify(self._ancestors, call)
        return await call_tool(daemon, agent, tool, call.params)
