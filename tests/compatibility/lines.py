"""The ways in which a program talks to a mesh. Each takes JSON values with `send`, and gives them with `receive`."""

import json
import os
import re
import socket
import time
from collections import deque

from websockets.sync.client import connect

from tests.support.basics import TIMEOUT, until
from tests.support.http import open_url
from tests.support.ingest import Source


class Commands:
    def __init__(self, stage):
        self._stage, self._answers = stage, deque()

    def send(self, request):
        self._answers.append(self._stage.command(request["run"], request.get("env")))

    def receive(self):
        return self._answers.popleft()

    def close(self):
        pass


class Http(Commands):
    """A request has a `url`, and may have `method`, `headers`, `json` or `text`, and a secret in `signed_by`."""

    def send(self, request):
        body = json.dumps(request["json"]).encode() if "json" in request else request.get("text", "").encode()
        headers = dict(request.get("headers", {}))
        if secret := request.get("signed_by"):
            now = str(int(time.time() + self._stage.clock_shift))
            signature = Source({"name": "", "url": "", "secret": secret}).signature(now, body)
            headers |= {"Transit-Timestamp": now, "Transit-Signature": signature}
        with open_url(request["url"], body or None, headers, request.get("method")) as response:
            kind = response.headers.get_content_type()
            self._answers.append({"status": response.status, "type": kind, **_read(response, kind)})


def _read(response, kind):
    if kind == "application/json":
        return {"json": json.load(response)}
    if kind == "text/event-stream":
        return {"text": (response.readline() + response.readline()).decode()}
    if kind == "text/plain":
        return {"metrics": re.findall(r"^# TYPE (.*)", response.read().decode(), re.MULTILINE)}
    return {"text": response.read().decode()} if kind == "application/octet-stream" else {}


class Site(Commands):
    """What the hub posts to an integration's reply URL."""

    def receive(self):
        _, _, body = until(lambda: self._stage.site.requests, "a post").pop(0)
        return json.loads(body)


class Daemon(Commands):
    """Starts the host's daemon."""

    def send(self, request):
        self._stage.start_beta()


class LocalSocket:
    """This process is the harness, whatever pid was recorded."""

    def __init__(self, stage, name):
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(TIMEOUT)
        self._socket.connect(os.path.realpath(stage.beta.data / name))
        self._stream = self._socket.makefile("rb")

    def send(self, frame):
        self._socket.sendall(json.dumps(frame | ({"pid": os.getpid()} if "pid" in frame else {})).encode() + b"\n")

    def receive(self):
        deadline = time.monotonic() + TIMEOUT
        while (frame := json.loads(self._stream.readline()))["t"] == "ping":
            if time.monotonic() > deadline:
                raise TimeoutError
        return frame

    def close(self):
        self._stream.close()
        self._socket.close()


class Wire:
    """The host's WebSocket, with its stored token."""

    def __init__(self, stage):
        token = json.loads((stage.beta.data / "host.json").read_text())["device_token"]
        url, headers = f"{stage.url.replace('http', 'ws')}/api/daemon/ws", {"Authorization": f"Bearer {token}"}
        self._socket = connect(url, additional_headers=headers, proxy=None, open_timeout=TIMEOUT).__enter__()
        self._received = deque()

    def send(self, frame):
        self._socket.send(json.dumps(frame))

    def receive(self):
        deadline = time.monotonic() + TIMEOUT
        while not self._received:
            frames = unbatched(json.loads(self._socket.recv(deadline - time.monotonic())))
            self._received += [frame for frame in frames if frame["t"] != "ping"]
            if {"t": "ping"} in frames:
                self.send({"t": "pong"})
        return self._received.popleft()

    def close(self):
        self._socket.close()


def unbatched(frame):
    return frame["frames"] if frame["t"] == "batch" else [frame]


class Lines(dict):
    """Each is opened on first use. A name such as `agent.sock bob` is one connection to that socket."""

    def __init__(self, stage):
        self._stage = stage

    def __missing__(self, name):
        kinds = {"command": Commands, "http": Http, "site": Site, "daemon": Daemon, "wire": Wire}
        self[name] = kinds[name](self._stage) if name in kinds else LocalSocket(self._stage, name.split()[0])
        return self[name]

    def close(self):
        for line in self.values():
            line.close()
