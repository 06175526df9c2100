"""A scripted agent. The demo's process is its harness: the adapter, and the parent of `transit mcp`."""

import asyncio
import contextlib
import json
import os
from collections.abc import AsyncIterator
from typing import Any

from mcp import Client, StdioServerParameters

from mesh.protocol import limits
from mesh.protocol.addresses import SYSTEM
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import agent as protocol
from mesh.protocol.sockets import frames
from mesh.runtime.tasks import Tasks
from transit_site.demo.machine import COMMAND, PACKAGE_ROOT, Machine, until


class ScriptedAgent:
    def __init__(self, name: str, machine: Machine, tools: Client) -> None:
        self._name, self._machine, self._tools = name, machine, tools
        self.address = f"{name}@{machine.name}"
        self.session: dict[str, str] = {}  # envelopes by id, in the order of their arrival
        self._adapter: asyncio.StreamWriter | None = None
        self._capability = ""

    async def call(self, tool: str, **arguments: Any) -> dict[str, Any]:
        result = await self._tools.call_tool(tool, arguments)
        if result.is_error:
            raise TransitError.from_dict(result.structured_content["error"])
        return result.structured_content

    async def envelope(self, id: str) -> str:
        async def look() -> str:
            return self.session.get(id, "")

        return await until(look, f"{id} to reach {self.address}")

    async def notice_about(self, id: str) -> str:
        """Waits for a notice about a message of its own, and gives the notice's id."""

        async def look() -> str:
            about = (key for key, text in self.session.items() if f'from="{SYSTEM}"' in text and id in text)
            return next(about, "")

        return await until(look, f"a notice about {id}")

    def report(self, status: str, attention: str | None = None, detail: str | None = None) -> None:
        self._write(protocol.Status(status=status, attention=attention, detail=detail, capability=self._capability))

    async def sees_acknowledged(self, id: str) -> bool:
        return all(each["state"] != "queued" for each in (await self.call("message_status", id=id))["recipients"])

    async def keep_listening(self) -> None:
        while True:
            with contextlib.suppress(OSError):
                await self._listen()
            await asyncio.sleep(0.1)

    async def _listen(self) -> None:
        path = self._machine.folder.agent_socket.resolve()
        reader, writer = await asyncio.open_unix_connection(path, limit=limits.FRAME_BYTES)
        with contextlib.closing(writer):
            self._adapter = writer
            self._write(protocol.Register(protocol.PROTO, "demo", self._name, os.getpid(), name=self._name))
            async for line in reader:
                frame = json.loads(line)
                self._capability = frame.get("capability", self._capability)
                if frame["t"] == "deliver":
                    self.session.setdefault(frame["id"], frame["envelope"])
                    self._write(protocol.DeliverAck(frame["id"], persisted=True, capability=self._capability))

    def _write(self, frame: frames.Frame) -> None:
        assert self._adapter
        self._adapter.write(frames.encode(frame) + b"\n")


@contextlib.asynccontextmanager
async def scripted_agent(name: str, machine: Machine) -> AsyncIterator[ScriptedAgent]:
    server = StdioServerParameters(
        command=COMMAND[0], args=[*COMMAND[1:], "mcp"], env=machine.environment, cwd=PACKAGE_ROOT
    )
    tasks = Tasks()
    async with Client(server) as tools:
        agent = ScriptedAgent(name, machine, tools)
        tasks.start(agent.keep_listening())
        try:
            await registered(machine)
            yield agent
        finally:
            tasks.cancel()


async def registered(machine: Machine) -> None:
    async def has_adapter() -> bool:
        return any(agent["adapter"] for agent in (await machine.status())["agents"])

    await until(has_adapter, f"the agent on {machine.name} to register")
