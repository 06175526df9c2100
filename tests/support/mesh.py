"""A hub and its hosts, each a real process that is driven from outside."""

import contextlib
import importlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.support import warm
from tests.support.agents import BareSession, Guest, Session, status_of
from tests.support.basics import TIMEOUT, TRANSIT, end, unique, until
from tests.support.http import fetch, free_port
from tests.support.ingest import Source


class Node:
    """One machine: a data folder and the long-running command that uses it."""

    transit = TRANSIT

    def __init__(self, mesh, name, folder=None):
        self.mesh, self.name, self.data = mesh, name, mesh.root / (folder or name)
        self.command, self.process = ["daemon"], None
        self.log = mesh.root / f"{name}.log"

    def env(self, extra=None):
        (home := self.mesh.root / f"home-{self.name}").mkdir(exist_ok=True)
        base = {"PATH": f"{Path(self.transit).parent}:{os.environ['PATH']}", "HOME": str(home), "LANG": "C.UTF-8"}
        return base | {"TRANSIT_DATA_DIR": str(self.data)} | self.mesh.settings | (extra or {})

    def spawn(self, command, env=None, **options):
        with self.log.open("ab") as log:
            if self._may_start_warm(env := self.env(env)) and command[0] == TRANSIT and not options:
                process = warm.Process(command, env, self.mesh.root, log, log)
            else:
                options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | options
                process = subprocess.Popen(command, env=env, cwd=self.mesh.root, start_new_session=True, **options)
        self.mesh.processes.append(process)
        return process

    def run(self, *arguments, env=None, stdin=b""):
        command, env = [self.transit, *map(str, arguments)], self.env(env)
        if self._may_start_warm(env) and not stdin:
            return warm.run(command, env, self.mesh.root, 3 * TIMEOUT)
        return subprocess.run(
            command, env=env, cwd=self.mesh.root, input=stdin, capture_output=True, timeout=3 * TIMEOUT, check=False
        )

    def _may_start_warm(self, env):
        for_python = {name: value for name, value in env.items() if name.startswith("PYTHON")}
        return self.mesh.starts_warm and for_python in ({}, {"PYTHONPATH": self.mesh.source_copy})

    def cli(self, *arguments, **options):
        done = self.run(*arguments, "--json", **options)
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout)

    def fails(self, *arguments, **options):
        """The message with which the command fails."""
        done = self.run(*arguments, **options)
        assert done.returncode != 0, done.stdout.decode()
        assert done.stderr.strip() and b"Traceback" not in done.stderr, done.stderr.decode()
        return done.stderr.decode()

    def start(self, env=None):
        self.process = self.spawn([self.transit, *self.command], env)
        if self.command[0] == "serve":
            health = f"http://127.0.0.1:{self.command[self.command.index('--port') + 1]}/healthz"
            until(lambda: self.process.poll() is not None or fetch(health)[0] == 200, "the hub", 3 * TIMEOUT)
            assert self.process.poll() is None, self.log.read_text()[-2000:]
        return self

    def kill(self, how=signal.SIGKILL):
        end(self.process, how)

    @contextlib.contextmanager
    def frozen(self):
        os.killpg(self.process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.process.pid, signal.SIGCONT)

    def session(self, env=None):
        return Session(self, env)

    def bare_session(self, **hints):
        session = BareSession(self)
        session.hints = hints
        return session

    def bare_agent(self, name=None, **fields):
        return self.agent(name, self.bare_session(), **fields)

    def agent(self, name=None, session=None, **fields):
        """A registered session that the hub knows."""
        session = session or self.session()
        answer = session.register(name=name or unique("agent"), **fields)
        assert answer["t"] == "registered", answer
        until(lambda: session.whoami()["connected"], "the link to the hub")
        until(lambda: status_of(session.address, session) == "idle", "the roster")
        return session


class Mesh:
    """A hub whose own host is `alpha`. `host` enrols more."""

    ready_ledger = None  # a migrated, empty one to start from, which saves each hub a few seconds
    starts_warm = False  # see warm.py
    source_copy = None  # a copy of Transit on PYTHONPATH, from which processes may start warm too

    def __init__(self, **settings):
        self.root, self.processes = Path(tempfile.mkdtemp(prefix="mesh")), []
        self.settings = {"TRANSIT_SEND_RATE": "0", "TRANSIT_LOOP_LIMIT": "0"} | settings
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.hub = Node(self, "alpha")
        self.hub.command = ["serve", "--port", str(port), "--name", "alpha"]
        self.process_url = self.url  # of one hub process, where there are several

    def __enter__(self):
        try:
            if self.ready_ledger and "TRANSIT_DATABASE_URL" not in self.settings:
                self.hub.data.mkdir(exist_ok=True)
                shutil.copy(self.ready_ledger, self.hub.data / "ledger.sqlite3")
            self.hub.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *failure):
        for process in self.processes:
            end(process)
        for log in self.root.glob("*.log"):
            print(f"--- {log.name}\n{log.read_text(errors='replace')[-1500:]}")
        shutil.rmtree(self.root, ignore_errors=True)

    def logs(self):
        return "".join(log.read_text() for log in self.root.glob("*.log"))

    def program(self, name):
        """The stand-in harness under this file name, which is how the daemon tells a harness."""
        if not (link := self.root / name).exists():
            with contextlib.suppress(FileExistsError):
                link.symlink_to(Path(__file__).with_name("harness.py"))
        return link

    def host(self, name, folder=None, url=None):
        node = Node(self, name, folder)
        node.cli("enroll", "--url", url or self.url, "--code", self.hub.cli("host", "add", name)["code"])
        node.start()
        until((node.data / "agent.sock").exists, "the daemon")
        return node

    def guest(self, *options):
        made = self.hub.cli("agent", "add", unique("guest"), *options)
        return Guest(self.url, made["address"], made["token"])

    def integration(self, kind, target, **settings):
        options = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
        return self.hub.cli("integration", "add", kind, unique("source"), "--target", target, *options)

    def source(self, target, **settings):
        return Source(self.integration("ingest", target, **settings))

    def ledger(self, address):
        return self.hub.cli("delivery", "list", "--to", address, "--limit", "0")["deliveries"]


def mesh_class():
    """`MESH_CLASS` runs the same tests against another kind of hub, such as two processes on PostgreSQL."""
    module, _, name = os.environ.get("MESH_CLASS", f"{__name__}.Mesh").rpartition(".")
    return getattr(importlib.import_module(module), name)
