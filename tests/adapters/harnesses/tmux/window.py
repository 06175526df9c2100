"""The stand-in harness in a pane of a real tmux."""

import itertools
import os
import queue
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
import uuid
from pathlib import Path
from types import SimpleNamespace

from mesh.client.daemon_client import call_daemon
from mesh.client.folder import DataFolder
from tests.support.agents import Session
from tests.support.basics import TIMEOUT, TRANSIT, unique, until


class Tmux:
    def __init__(self, node):
        self.node, self._socket = node, node.mesh.root / unique("tmux")
        self("new-session", "-d", "cat")

    def __call__(self, *arguments):
        command = ["tmux", "-u", "-f", os.devnull, "-S", self._socket, *map(str, arguments)]
        return subprocess.run(command, env=self.node.env(), capture_output=True, text=True, check=True).stdout.strip()

    def open_shell(self):
        return self("new-session", "-d", "-x", 160, "-y", 30, "-P", "-F", "#{pane_id}", "bash", "--norc", "-i")


class Window(Session):
    """Calls tools through the `transit mcp` of the stand-in, which a shell in the pane has started."""

    def __init__(self, tmux, program="kimi", under=(), is_agent=True, **variables):
        self.tmux, self.node, self.pane = tmux, tmux.node, tmux.open_shell()
        self.session_id, self.acks, self.capability = str(uuid.uuid4()), True, None
        self.deliveries = queue.Queue()
        self._replies, self._ids, self._lock = {}, itertools.count(1), threading.Lock()
        self.folder = Path(tempfile.mkdtemp(dir=self.node.mesh.root))
        self.show("idle")
        (self.folder / program).symlink_to(Path(__file__).with_name("stand_in.py"))

        variables = {"TRANSIT_TMUX_WAKE": "true", "TRANSIT_AGENT_NAME": unique("kimi")} | variables
        self.name = variables["TRANSIT_AGENT_NAME"]
        self.address = f"{self.name}@{self.node.name}"
        python = [sys.executable, "-S"]
        child = [*python, self.node.mesh.program("harness.py"), 3, TRANSIT, "mcp"]
        settings = [f"{name}={value}" for name, value in variables.items()]
        self._start(["env", *settings, *under, *python, self.folder / program, self.folder, *child])
        self._greet()
        if is_agent:
            self.list_agents()  # The hub answers this once it has heard of the agent.

    def _start(self, command):
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        (its_input, our_output), (our_input, its_output) = os.pipe(), os.pipe()
        (self.folder / "start").write_text(f"exec {shlex.join(map(str, command))}")
        with socket.create_server(str(self.folder / "socket"), family=socket.AF_UNIX) as server, theirs:
            server.settimeout(TIMEOUT)
            self.press(f"sh {self.folder / 'start'}", "Enter")
            with server.accept()[0] as connection:
                socket.send_fds(connection, [b"go"], [its_input, its_output, theirs.fileno()])
                pid = int(connection.recv(16))
        os.close(its_input)
        os.close(its_output)
        self.process = SimpleNamespace(pid=pid, stdin=os.fdopen(our_output, "wb"), stdout=os.fdopen(our_input, "rb"))

    def show(self, state, name="state"):
        (self.folder / "next").symlink_to(state)
        (self.folder / "next").replace(self.folder / name)

    def press(self, *keys):
        self.tmux("send-keys", "-t", self.pane, *keys)

    def screen(self):
        return self.tmux("capture-pane", "-p", "-t", self.pane)

    def log(self, name):
        return (self.folder / name).read_bytes().decode() if (self.folder / name).exists() else ""

    def lines(self):
        return self.log("submitted").splitlines()

    def gets_line(self, number):
        until(lambda: len(self.lines()) >= number, f"line {number}")

    def problem(self):
        problems = call_daemon(DataFolder(self.node.data), "status")["problems"]
        return " ".join(problem for problem in problems if self.name in problem)

    def is_held_by(self, words):
        until(lambda: words in self.problem(), f"doctor to say {words!r}")
