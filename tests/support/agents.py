"""Agents as a test plays them: sessions on a host, and guests."""

import contextlib
import itertools
import json
import os
import queue
import re
import select
import socket
import subprocess
import sys
import threading
import time
import uuid

from tests.support.basics import TIMEOUT, TRANSIT, end, until
from tests.support.http import fetch

HANDSHAKE = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "acceptance", "version": "1"},
}
MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": HANDSHAKE["clientInfo"],
}


class Envelope:
    def __init__(self, frame):
        self.arrived = time.perf_counter()
        self.id, self.text = frame["id"], frame["envelope"]
        self.wakes = frame.get("wake", True)
        head, *self.lines, _ = self.text.split("\n")
        self.attrs = dict(re.findall(r'(\w+)="([^"]*)"', head))
        self.body = "\n".join(line for line in self.lines if not line.startswith(("<reply ", "<redelivery ")))

    def __repr__(self):
        return self.text[:300]


class Refused(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.code, self.error = error["code"], error


class Tools:
    """`caller.send_message(to=...)` gives the structured result, or raises Refused."""

    def rpc(self, method, params):
        raise NotImplementedError

    def call(self, tool, arguments):
        reply = self.rpc("tools/call", {"name": tool, "arguments": arguments})
        assert "result" in reply, reply
        result = reply["result"]
        assert "structuredContent" in result, result
        if result.get("isError"):
            raise Refused(result["structuredContent"]["error"])
        return result

    def text(self, tool, **arguments):
        return "\n".join(block["text"] for block in self.call(tool, arguments)["content"])

    def refusal(self, tool, **arguments):
        """The code with which the call fails."""
        try:
            result = self.call(tool, arguments)
        except Refused as refused:
            return refused.code
        raise AssertionError(f"{tool} was not refused: {str(result)[:300]}")

    def bodies(self, **arguments):
        return [entry["body"] for entry in self.read_inbox(**arguments)["entries"]]

    def __getattr__(self, tool):
        if tool.startswith("_"):
            raise AttributeError(tool)
        return lambda **arguments: self.call(tool, arguments)["structuredContent"]


class Session(Tools):
    """A harness process with `transit mcp` as its child. `register` gives it an adapter."""

    child = (TRANSIT, "mcp")

    def __init__(self, node, env=None, program="harness.py", without_variables=False):
        self.node, self.session_id = node, str(uuid.uuid4())
        self.acks, self.adapter, self.address, self.capability = True, None, None, None
        self.deliveries = queue.Queue()
        self._replies, self._ids, self._lock = {}, itertools.count(1), threading.Lock()
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        harness = [sys.executable, "-S", node.mesh.program(program), str(theirs.fileno())]
        if without_variables:
            harness = ["env", "-i", *harness]
        with theirs:
            self.process = node.spawn(
                [*harness, *self.child], env,
                pass_fds=[theirs.fileno()], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            )  # fmt: skip
        self._greet()

    def _greet(self):
        threading.Thread(target=self._read_replies, daemon=True).start()
        self.rpc("initialize", HANDSHAKE)
        self._write({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def _write(self, message):
        with self._lock:
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()

    def _read_replies(self):
        for line in self.process.stdout:
            message = json.loads(line)
            if "method" not in message and (waiting := self._replies.pop(message.get("id"), None)):
                waiting.put(message)

    def rpc(self, method, params):
        number = next(self._ids)
        waiting = self._replies[number] = queue.SimpleQueue()
        self._write({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        try:
            return waiting.get(timeout=2 * TIMEOUT)
        except queue.Empty:
            raise AssertionError(f"no answer to {method} {params.get('name', '')}") from None

    def connect(self, name="agent.sock"):
        """A connection to a socket of the daemon, made by the harness process; None if refused."""
        with self._lock:
            self._control.send(os.fsencode(os.path.realpath(self.node.data / name)))
            _, descriptors, _, _ = socket.recv_fds(self._control, 16, 1)
        return socket.socket(fileno=descriptors[0]) if descriptors else None

    def register(self, **fields):
        """Registers, or registers again, and gives the daemon's answer."""
        self.adapter = until(self.connect, "the adapter socket")
        self.tell(**{
            "t": "register", "proto": 1, "harness": "pi", "session_id": self.session_id,
            "pid": self.process.pid, "cwd": "/project", "title": "work", "status": "idle", **fields,
        })  # fmt: skip
        lines = self.adapter.makefile("rb")
        self.adapter.settimeout(TIMEOUT)
        answer = json.loads(lines.readline())
        self.adapter.settimeout(None)
        if answer["t"] == "registered":
            self.address, self.capability = answer["address"], answer["capability"]
            threading.Thread(target=self._read_frames, args=[lines], daemon=True).start()
        return answer

    def tell(self, **frame):
        self.adapter.sendall(json.dumps({"capability": self.capability, **frame}).encode() + b"\n")

    def _read_frames(self, lines):
        with contextlib.suppress(OSError, ValueError):
            for frame in map(json.loads, lines):
                if frame["t"] == "ping":
                    self.tell(t="pong")
                elif frame["t"] == "deliver":
                    # Acknowledged first, or a test that hangs up on receiving it would race the acknowledgement.
                    if self.acks:
                        with contextlib.suppress(OSError):
                            self.tell(t="deliver_ack", id=frame["id"], persisted=True)
                    self.deliveries.put(Envelope(frame))

    def receive(self, timeout=TIMEOUT):
        try:
            return self.deliveries.get(timeout=timeout)
        except queue.Empty:
            raise AssertionError(f"nothing reached {self.address} in {timeout} s") from None

    def drain(self, quiet=1.0):
        """All that arrives until nothing has for `quiet` seconds."""
        arrived = []
        with contextlib.suppress(queue.Empty):
            while True:
                arrived.append(self.deliveries.get(timeout=quiet))
        return arrived

    def expect(self, count):
        """Waits for `count` deliveries, and gives them with any that follow."""
        return [self.receive() for _ in range(count)] + self.drain()

    def close(self):
        if self.adapter:
            with contextlib.suppress(OSError):
                self.adapter.shutdown(socket.SHUT_RDWR)
        end(self.process)


class BareSession(Session):
    """A session that calls the daemon's socket itself. It starts in a tenth of the time, where MCP is not the point."""

    child = ("true",)
    hints = None

    def _greet(self):
        self._idle = queue.SimpleQueue()

    def call(self, tool, arguments):
        call = {"t": "call", "rid": 1, "method": tool, "params": arguments, "caller": self.hints or {}}
        try:
            connection, stream = self._idle.get_nowait()
        except queue.Empty:
            connection = stream = None
        # A connection that was kept may be one to a daemon that has since been killed.
        if stream is None or select.select([connection], [], [], 0)[0]:
            connection = self.connect("transit.sock")
            stream = connection and connection.makefile("rwb")
        line = b""
        if stream:
            with contextlib.suppress(OSError):
                stream.write(json.dumps(call).encode() + b"\n")
                stream.flush()
                line = stream.readline()
        answer = json.loads(line) if line else {"error": {"code": "daemon_unavailable"}}
        if line:
            self._idle.put((connection, stream))
        if "error" in answer:
            raise Refused(answer["error"])
        return {"structuredContent": answer["result"]}


class Guest(Tools):
    def __init__(self, url, address, token):
        self.url, self.address = url, address
        self.headers = {"Authorization": f"Bearer {token}"}

    def post(self, method, params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": HANDSHAKE["protocolVersion"],
        }
        return fetch(f"{self.url}/mcp", json.dumps(message).encode(), headers | self.headers, timeout=2 * TIMEOUT)

    def rpc(self, method, params):
        status, body = self.post(method, params)
        assert status == 200, (status, body[:300])
        return json.loads(body)


def befriend(asker, asked):
    request = asker.request_contact(address=asked.address)["request_id"]
    asked.accept_contact_request(request_id=request)


def status_of(address, asker):
    return {agent["address"]: agent.get("status") for agent in asker.list_agents()["agents"]}.get(address)
