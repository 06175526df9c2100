"""A host as a test plays it, frame by frame."""

import contextlib
import json
import os

from websockets.sync.client import connect

from mesh.protocol.sockets import wire
from tests.support.basics import TIMEOUT, has, unique
from tests.support.http import fetch


class PlainHost:
    """A daemon that knows only the contract's core frames, with one agent called `eve`."""

    def __init__(self, mesh):
        self.name = unique("plain")
        request = {"code": mesh.hub.cli("host", "add", self.name)["code"], "daemon_ver": "0"}
        self.granted = json.loads(fetch(f"{mesh.url}/api/daemon/enroll", json.dumps(request).encode())[1])
        self.address, self.url = f"eve@{self.name}", mesh.url
        self.greet()

    def greet(self):
        self.socket = contextlib.ExitStack().enter_context(open_socket(self.url, self.granted["device_token"]))
        self.tell(t="hello", proto=1, daemon_ver="0", host=self.name)
        assert has(self.expect("hello_ok"), {"host_id": self.granted["host_id"], "org": self.granted["org"]})
        self.tell(t="roster", agents=[{"name": "eve", "kind": "codex", "pane_id": "", "status": "idle"}])
        self.rpc("whoami")

    def tell(self, **frame):
        self.socket.send(json.dumps(frame))

    def expect(self, *kinds, **fields):
        while True:
            frame = json.loads(self.socket.recv(TIMEOUT))
            if frame["t"] == "ping":
                self.tell(t="pong")
            elif frame["t"] in kinds and has(frame, fields):
                return frame

    def send(self, to, **fields):
        frame = {"id": f"tx_{os.urandom(6).hex()}", "from": self.address, "to": to, "body": "hi"} | fields
        self.tell(t="send", ts="2026-01-02T03:04:05.678Z", **frame)
        return self.expect("send_ack", "send_nak", id=frame["id"])

    def rpc(self, method, params=None, **fields):
        rid = unique("rid")
        self.tell(**{"t": "rpc", "rid": rid, "method": method, "params": params or {}, "agent": "eve"} | fields)
        return self.expect("rpc_result", rid=rid)


def open_socket(url, token):
    headers = {"Authorization": f"Bearer {token}"}
    return connect(url.replace("http", "ws") + wire.PATH, additional_headers=headers, proxy=None, open_timeout=TIMEOUT)
