"""The daemon's end of agent.sock, played by the test."""

import io
import json
import queue
import shutil
import socket
import tempfile
import threading
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

import psutil

from adapters.harnesses.relaying.link import Delivery
from adapters.harnesses.relaying.process import HarnessProcess
from mesh.client.folder import DataFolder
from mesh.protocol.envelope import Envelope
from tests.support.basics import TIMEOUT


def delivery(number, body="hello", redelivery=0, channel=None, wake=True):
    id = f"tx_{number:012x}"
    kind = "channel" if channel else "dm"
    envelope = Envelope("ann@alpha", id, "2026-01-01T00:00:00.000Z", kind, body, channel=channel)
    return Delivery(id, redelivery, envelope.render(), wake)


class Daemon:
    """Accepts every registration. `frames` has what the adapters said, each with its `session_id`."""

    def __init__(self, folder):
        self.folder, self.frames, self.sessions = folder, queue.Queue(), {}

    def start(self):
        self.folder.agent_socket.unlink(missing_ok=True)
        self._server = socket.create_server(str(self.folder.agent_socket), family=socket.AF_UNIX)
        threading.Thread(target=self._accept, args=[self._server], daemon=True).start()

    def stop(self):
        for connection in (self._server, *self.sessions.values()):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            connection.close()

    def tell(self, session_id, **frame):
        self.sessions[session_id].sendall(json.dumps(frame).encode() + b"\n")

    def deliver(self, session_id, *deliveries):
        for each in deliveries:
            self.tell(session_id, t="deliver", **each._asdict())

    def next(self, kind, **fields):
        """The next frame of this kind with these fields. Those before it are dropped."""
        while not (fields | {"t": kind}).items() <= (frame := self.frames.get(timeout=TIMEOUT)).items():
            pass
        return frame

    def _accept(self, server):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._read, args=[server.accept()[0]], daemon=True).start()

    def _read(self, connection):
        with suppress(OSError), connection.makefile("rb") as lines:
            for frame in map(json.loads, lines):
                if frame["t"] == "register":
                    self.sessions[session_id := frame["session_id"]] = connection
                    self.tell(session_id, t="registered", address="bob@alpha", capability="key")
                self.frames.put(frame | {"session_id": session_id})


@contextmanager
def running_daemon():
    # Not pytest's folder, whose path is too long for a socket.
    daemon = Daemon(DataFolder(Path(tempfile.mkdtemp(prefix="agent"))))
    daemon.start()
    try:
        yield daemon
    finally:
        daemon.stop()
        shutil.rmtree(daemon.folder.root, ignore_errors=True)


def run_hook(hook, folder, event):
    """Runs a hook as if this process were the harness, and gives the JSON that it prints."""
    with (
        mock.patch.object(HarnessProcess, "nearest", lambda spec: HarnessProcess(psutil.Process())),
        mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(event).encode()))),
        redirect_stdout(io.StringIO()) as output,
    ):
        hook(folder)
    return json.loads(output.getvalue() or "{}")


def append(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
