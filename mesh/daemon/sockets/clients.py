"""A process that calls the daemon."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator

from mesh.daemon.app import Daemon
from mesh.daemon.delivery.handover import Handover
from mesh.daemon.handlers import Result, ask_hub, call_tool, who
from mesh.daemon.sessions.processes import Ancestor
from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.sockets import frames, local
from mesh.protocol.tools import TOOLS, find_tool

_OPERATOR_WAIT_SECONDS = 30
_DEEPEST_PARAMS = 32
_PARAMS_BYTES = limits.FRAME_BYTES - 4 * limits.KIB  # The rest of the frame needs room too.


class Client:
    """Runs the calls that come on one connection, as the agent that its process belongs to."""

    def __init__(self, daemon: Daemon, pid: int) -> None:
        self._daemon = daemon
        self._pid = pid

    async def call(self, call: local.Call, size: int) -> Result | Handover:
        """Runs a call that took `size` bytes to send, if the client's allowance has room for it."""
        allowances = self._daemon.allowances
        with allowances.calls.using(self._pid), allowances.call_bytes.using(self._pid, size):
            return await self._run(call)

    @contextlib.asynccontextmanager
    async def as_tool_server(self, hints: local.Hints) -> AsyncIterator[None]:
        """Lasts while this client is a harness's `transit mcp`, by which that harness may get the tmux line."""
        with self._daemon.panes.serving(self._pid, hints.pane_id):
            async with self._daemon.tmux_panes.serving(self._ancestors if hints.tmux_wake else [], hints):
                yield

    @functools.cached_property
    def _ancestors(self) -> list[Ancestor]:
        return self._daemon.harnesses.ancestry(self._pid)

    async def _run(self, call: local.Call) -> Result | Handover:
        daemon = self._daemon
        ancestors = self._ancestors
        if call.proto > local.PROTO:
            raise TransitError("daemon_unavailable", "The running daemon is older than this command; restart it.")
        if not daemon.hub_link.first_try_over.is_set():  # a daemon that has just started is not one whose hub is away
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(daemon.hub_link.first_try_over.wait(), 1)
        if call.method == "status":
            return daemon.status()
        if call.method == "who":
            return await who(daemon, call.params)
        if call.method not in TOOLS and call.caller.as_operator:
            await daemon.callers.identify(ancestors, call)
            _check_fit_for_hub(call)
            return await ask_hub(daemon, None, call.method, call.params, _OPERATOR_WAIT_SECONDS)

        tool = find_tool(call.method)
        agent = await daemon.callers.identify(ancestors, call)
        return await call_tool(daemon, agent, tool, call.params)


def _check_fit_for_hub(call: local.Call) -> None:
    """Only the hub knows an operator's methods. A frame that it could not read would cost the whole host its link."""
    if _is_deeper_than(call.params, _DEEPEST_PARAMS):
        raise invalid(f"The parameters are nested more than {_DEEPEST_PARAMS} deep; flatten them.")
    if len(frames.encode([call.method, call.params])) > _PARAMS_BYTES:
        raise TransitError("body_too_large", "The call is too near 1 MiB to be passed on to the hub; shorten it.")


def _is_deeper_than(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper_than(item, levels - 1) for item in items)
