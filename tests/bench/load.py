"""Agents for benchmarks, all on one event loop so that they cost little beside what they measure.

This process is the harness of them all, and tells them apart as Codex does, by naming the session in each call.
"""

import asyncio
import itertools
import os
import re
import socket
import time

from msgspec import json

from mesh.runtime.tasks import settle
from tests.bench.figures import BODY
from tests.support.agents import HANDSHAKE, Refused
from tests.support.basics import TRANSIT, unique

PAUSE = 0.005
_ACK = b'{"t":"deliver_ack","id":"%s","persisted":true,"capability":"%s"}\n'
_DELIVER = re.compile(rb'\{"t":"deliver","id":"(\w+)"')


class Lines(asyncio.BufferedProtocol):
    """Gives each line to `hear`. asyncio's streams would cost a fifth as much as the hub does."""

    _buffer = memoryview(bytearray(1 << 16))

    def __init__(self, hear):
        self._hear, self._started = hear, b""

    def connection_made(self, transport):
        self.write, self.close = transport.write, transport.close

    def get_buffer(self, sizehint):
        return self._buffer

    def buffer_updated(self, nbytes):
        *lines, self._started = (self._started + self._buffer[:nbytes]).split(b"\n")
        for line in lines:
            self._hear(line)

    def tell(self, message):
        self.write(json.encode(message) + b"\n")

    async def connect(self, path=None, sock=None):
        await asyncio.get_running_loop().create_unix_connection(lambda: self, path, sock=sock)
        return self


class Calls(Lines):
    """Requests and their answers."""

    def __init__(self, id_key):
        super().__init__(self._answered)
        self._id_key, self._ids, self._waiting = id_key, itertools.count(1), {}

    def ask(self, message):
        number = next(self._ids)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        self.tell(message | {self._id_key: number})
        return answer

    def _answered(self, line):
        message = json.decode(line)
        settle(self._waiting.pop(message[self._id_key]), message)


async def start_mcp(command, env):
    """On a socket pair, as the harnesses that run on Node start it."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = await asyncio.create_subprocess_exec(*command, stdin=theirs, stdout=theirs, env=env)
    lines = await Calls("id").connect(sock=ours)
    await lines.ask({"jsonrpc": "2.0", "method": "initialize", "params": HANDSHAKE})
    lines.tell({"jsonrpc": "2.0", "method": "notifications/initialized"})
    return process, lines


class Agent:
    def __init__(self, node, name):
        self.node, self.name, self.address = node, name, f"{name}@{node.name}"
        self.arrivals, self._awaited, self._mcp = {}, {}, None

    @classmethod
    async def start(cls, node, name=None, mcp=False):
        agent = cls(node, name or unique("agent"))
        await agent.attach()
        agent._socket = await Calls("rid").connect(agent._path("transit.sock"))
        if mcp:
            agent._process, agent._mcp = await start_mcp([TRANSIT, "mcp"], node.env())
        await agent.call("check_inbox")  # by its answer, the hub knows of the agent
        return agent

    async def attach(self):
        self._capability = asyncio.get_running_loop().create_future()
        self._adapter = await Lines(self._hear).connect(self._path("agent.sock"))
        hello = {"t": "register", "proto": 1, "harness": "bench", "session_id": self.name, "pid": os.getpid()}
        self._adapter.tell(hello | {"name": self.name})
        await self._capability

    def detach(self):
        self._adapter.close()

    async def close(self):
        self.detach()
        self._socket.close()
        if self._mcp:
            self._mcp.close()
            await self._process.wait()

    async def call(self, tool, **arguments):
        caller = {"session_id": self.name}
        answer = await self._socket.ask({"t": "call", "method": tool, "params": arguments, "caller": caller})
        if "error" in answer:
            raise Refused(answer["error"])
        return answer["result"]

    async def send(self, to, through_mcp=False):
        if not through_mcp:
            sent = await self.call("send_message", to=to, message=BODY)
        else:
            params = {
                "name": "send_message",
                "arguments": {"to": to, "message": BODY},
                "_meta": {"threadId": self.name},
            }
            answer = await self._mcp.ask({"jsonrpc": "2.0", "method": "tools/call", "params": params})
            sent = answer["result"]["structuredContent"]
        assert sent.get("status") == "committed", sent
        return sent["id"]

    async def arrival(self, id):
        if id not in self.arrivals:
            self._awaited[id] = asyncio.get_running_loop().create_future()
            async with asyncio.timeout(60):
                await self._awaited[id]
        return self.arrivals[id]

    async def all_acknowledged(self):
        while (await self.call("check_inbox"))["open"]:
            await asyncio.sleep(0.002)

    def _path(self, name):
        return os.path.realpath(self.node.data / name)

    def _hear(self, line):
        if found := _DELIVER.match(line):
            self.arrivals.setdefault(id := found[1].decode(), time.perf_counter())
            self._adapter.write(_ACK % (found[1], self._capability.result()))
            if awaited := self._awaited.pop(id, None):
                awaited.set_result(None)
        elif not self._capability.done():
            self._capability.set_result(json.decode(line)["capability"].encode())


async def latencies(send, recipients, count=200, keep_going=lambda: False):
    """Milliseconds from just before each send until the last recipient's adapter has it."""
    samples = []
    while len(samples) < count or keep_going():
        started = time.perf_counter()
        id = await send()
        samples.append((max([await each.arrival(id) for each in recipients]) - started) * 1000)
        await asyncio.sleep(PAUSE)
    return samples


async def rate(pairs, each, through_mcp=False):
    """Messages a second, each sender awaiting its answer, until every one is delivered and acknowledged."""

    async def stream(sender, recipient):
        for id in [await sender.send(recipient.address, through_mcp) for _ in range(each)]:
            await recipient.arrival(id)
        await recipient.all_acknowledged()

    started = time.perf_counter()
    await asyncio.gather(*(stream(*pair) for pair in pairs))
    return len(pairs) * each / (time.perf_counter() - started)


async def milliseconds(work):
    started = time.perf_counter()
    await work()
    return (time.perf_counter() - started) * 1000


async def run(*command, env=None):
    process = await asyncio.create_subprocess_exec(*command, env=env, stdout=asyncio.subprocess.PIPE)
    output, _ = await process.communicate()
    assert process.returncode == 0, (command, output)
    return output
