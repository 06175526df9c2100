"""The daemon's end of `transit.sock`: the calls of `transit mcp` and the commands."""

import asyncio
import contextlib
import functools
from typing import Any

from mesh.daemon.app import Daemon
from mesh.daemon.delivery.queue import Wait
from mesh.daemon.sessions.model import LocalAgent
from mesh.daemon.sessions.processes import ancestry
from mesh.protocol import frames, local, wire
from mesh.protocol.addresses import OPERATOR, parse_name
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.tools import PERMISSIONS, TOOLS, find_tool
from mesh.runtime.consumer import FrameConsumer

Result = dict[str, Any]
_OPERATOR_WAIT_SECONDS = 30


class ClientConsumer(FrameConsumer):
    vocabulary = local.FROM_CLIENT

    def __init__(self, daemon: Daemon) -> None:
        super().__init__()
        self._daemon = daemon

    async def connect(self) -> None:
        self._ancestors = ancestry(self.scope["pid"])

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
        if not daemon.uplink.first_try_over.is_set():  # a daemon that has just started is not one whose hub is away
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(daemon.uplink.first_try_over.wait(), 1)
        if call.method == "status":
            return daemon.status()
        if call.method not in TOOLS and call.caller.as_operator:
            await daemon.identity.identify(self._ancestors, call)
            return await self._ask_hub(None, call.method, call.params, _OPERATOR_WAIT_SECONDS)

        tool = find_tool(call.method)
        agent = await daemon.identity.identify(self._ancestors, call)
        arguments = tool.read_arguments(call.params)
        if tool.name == "send_message":
            return await daemon.sending.send(agent, arguments)
        if tool.name == "wait_for_message":
            return await self._wait_for_message(agent, arguments)
        if agent and tool.name == "whoami":
            return self._whoami(agent)
        if agent and tool.name == "claim_name":
            return await self._claim_name(agent, **arguments)
        return await self._ask_hub(agent, tool.name, {k: v for k, v in arguments.items() if v is not None})

    async def _ask_hub(self, agent: LocalAgent | None, method: str, params: Result, extra_seconds: float = 0) -> Result:
        address, agent_id = (self._daemon.address(agent), agent.id) if agent else (OPERATOR, wire.OPERATOR_ID)
        return await self._daemon.uplink.call(address, agent_id, method, params, extra_seconds)

    def _whoami(self, agent: LocalAgent) -> Result:
        return {
            "address": self._daemon.address(agent),
            "host": self._daemon.host,
            "kind": "fleet",
            "connected": self._daemon.uplink.connected,
            "adapter": agent.adapter,
            "permissions": list(PERMISSIONS),
        }

    async def _claim_name(self, agent: LocalAgent, name: str, take_over: bool) -> Result:
        daemon = self._daemon
        name = parse_name(name.strip().lower().removesuffix(f"@{daemon.host}"))
        daemon.registry.check_claim(agent, name, take_over)
        await daemon.panes.rename(agent, name)
        agent = daemon.registry.claim(agent, name, take_over)
        await daemon.spool.flush()
        if daemon.uplink.connected:  # so that the new address works everywhere once this returns
            with contextlib.suppress(TransitError, TimeoutError):
                await asyncio.wait_for(self._ask_hub(agent, "whoami", {}), 2)
        return {"address": daemon.address(agent)}

    async def _wait_for_message(self, agent: LocalAgent | None, arguments: Result) -> Result:
        ask = functools.partial(self._ask_hub, agent, "wait_for_message", arguments, arguments["timeout_seconds"])
        if not agent:
            return await ask()
        mailbox = self._daemon.post.mailbox(agent)
        with mailbox.awaiting(Wait(arguments["after"], arguments["reply_to"])):
            result = await ask()
            for entry in result["entries"] if mailbox.adapter else ():
                mailbox.returned_by_wait(entry["id"], is_queued=entry["state"] == "queued")
                entry["state"] = "injected" if entry["state"] == "queued" else entry["state"]
        return result
