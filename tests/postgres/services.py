"""PostgreSQL, PgBouncer, Redis and HAProxy as processes of a test, on loopback."""

import contextlib
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg

from tests.postgres.programs import environment, program
from tests.support.basics import TIMEOUT, until
from tests.support.http import free_port


class Service:
    account = {}

    def __init__(self, port=None):
        self.folder = Path(tempfile.mkdtemp(prefix=f"transit-{type(self).__name__.lower()}-"))
        self.port, self.process = port or free_port(), None
        self.log = self.folder / "log"

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *failure):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def command(self):
        raise NotImplementedError

    def leave_root(self):
        """For a server that refuses to run as root."""
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.folder, *self.folder.iterdir()):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)

    def answers(self):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
            return True
        return False

    def spawn(self, command):
        with self.log.open("ab") as log:
            return subprocess.Popen(
                command, env=environment(), cwd=self.folder, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self.account,
            )  # fmt: skip

    def start(self):
        self.process = self.spawn(self.command())
        until(lambda: self.process.poll() is not None or self.answers(), type(self).__name__, 6 * TIMEOUT)
        assert self.process.poll() is None, self.log.read_text()[-2000:]
        return self

    def signal(self, number):
        """To the server and its children, which for PostgreSQL each have a process group of their own."""
        if not self.process or self.process.poll() is not None:
            return []
        server = psutil.Process(self.process.pid)
        server.suspend()  # so that it starts no child meanwhile
        family = [*server.children(recursive=True), server]
        for each in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.send_signal(number)
        return family

    def kill(self):
        if family := self.signal(signal.SIGKILL):
            self.process.wait(TIMEOUT)
            until(lambda: not any(map(_is_alive, family)), "the server's children to end")


def _is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Postgres(Service):
    def __init__(self):
        super().__init__()
        password, self.data = secrets.token_hex(12), self.folder / "data"
        self.url = f"postgresql://transit:{password}@127.0.0.1:{self.port}"
        (self.folder / "password").write_text(password)
        self.leave_root()
        options = ["--username=transit", "--pwfile=password", "--auth=md5", "--encoding=UTF8", "--locale=C"]
        made = self.spawn([program("initdb"), "--pgdata", self.data, "--no-sync", *options])
        assert made.wait() == 0, self.log.read_text()

    def command(self):
        settings = [
            f"port={self.port}",
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "max_connections=300",
        ]
        # Files in the data folder, where shared memory of the system's would outlive `kill -9`.
        settings += ["dynamic_shared_memory_type=mmap"]
        return [program("postgres"), "-D", self.data, *(f"--{setting}" for setting in settings)]

    def answers(self):
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(f"{self.url}/postgres", connect_timeout=2):
            return True
        return False

    def __exit__(self, *failure):
        if self.process and self.process.poll() is None:
            self.signal(signal.SIGCONT)
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(TIMEOUT)
        super().__exit__()


class PgBouncer(Service):
    """In session mode, with a pool that is large enough for two hub processes."""

    def __init__(self, postgres):
        super().__init__()
        server = urlsplit(postgres.url)
        self.url = postgres.url.removesuffix(str(postgres.port)) + str(self.port)
        (self.folder / "users").write_text(f'"{server.username}" "{server.password}"\n')
        (self.folder / "pgbouncer.ini").write_text(f"""\
[databases]
* = host=127.0.0.1 port={postgres.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {self.port}
unix_socket_dir =
auth_type = md5
auth_file = users
pool_mode = session
default_pool_size = 50
""")
        self.leave_root()

    def command(self):
        return [program("pgbouncer"), "pgbouncer.ini"]


def new_database(server_url, template="template1"):
    name = f"transit_{secrets.token_hex(6)}"
    query(f"{server_url}/postgres", f"CREATE DATABASE {name} TEMPLATE {template}")
    return f"{server_url}/{name}"


def query(url, sql):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


class Redis(Service):
    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]


class Balancer(Service):
    """HAProxy as docs/operations.md sets it up, with quicker checks."""

    def __init__(self, port, hub_ports):
        super().__init__(port)
        servers = "".join(
            f"  server hub{each} 127.0.0.1:{each} check inter 300ms fall 2 rise 1\n" for each in hub_ports
        )
        (self.folder / "haproxy.cfg").write_text(f"""\
global
  maxconn 4000
  nbthread 1
defaults
  mode http
  timeout connect 2s
  timeout client 11m
  timeout server 11m
  timeout check 3s
  retries 3
  option redispatch 1
listen transit
  bind 127.0.0.1:{port}
  balance roundrobin
  option httpchk
  http-check send meth GET uri /healthz hdr Host localhost
  default-server on-marked-down shutdown-sessions
{servers}""")

    def command(self):
        return [program("haproxy"), "-db", "-f", "haproxy.cfg"]
