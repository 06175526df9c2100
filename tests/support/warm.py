"""Starts `transit` in a fork of a process that has imported the libraries, which saves over half of its start-up.

Each is a process of its own, with its own settings. Run as a script, this is the process that they come from.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading

# None of them reads a setting or opens a file that it keeps. daphne and django-q2 would.
_LIBRARIES = """
asyncio autobahn.twisted.websocket cryptography.fernet cryptography.x509 django.contrib.admin django.core.asgi
django.core.management django.db.backends.sqlite3.base django.db.migrations.executor httpx mesh.daemon.service
mesh.mcp.http mesh.mcp.lines multiprocessing.queues prometheus_client rich.console rich.table tomlkit transit_site.cli
twisted.internet.asyncioreactor twisted.web.http
"""
_NUMBER = struct.Struct("i")
_asking = threading.Lock()


class Process:
    """As much of `subprocess.Popen` as the tests use. It leads a new session."""

    returncode = None

    def __init__(self, command, env, cwd, stdout, stderr):
        self._news, theirs = socket.socketpair()
        request = json.dumps([list(map(str, command)), env, str(cwd)]).encode()
        with theirs, _asking:
            origin = _origin(env.get("PYTHONPATH", ""))
            socket.send_fds(origin, [request], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
        self._command, self._waiting, self.pid = command, threading.Lock(), self._next_number()

    def poll(self, timeout=0):
        with self._waiting:
            if self.returncode is None and select.select([self._news], [], [], timeout)[0]:
                self.returncode = self._next_number()
                self._news.close()
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self._command, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def _next_number(self):
        return _NUMBER.unpack(self._news.recv(_NUMBER.size))[0]


def run(command, env, cwd, timeout):
    """Like `subprocess.run`, with its output captured."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        process = Process(command, env, cwd, stdout, stderr)
        try:
            process.wait(timeout)
        finally:
            process.send_signal(signal.SIGKILL)
        stdout.seek(0), stderr.seek(0)
        return subprocess.CompletedProcess(command, process.returncode, stdout.read(), stderr.read())


@functools.cache
def _origin(python_path):
    """It ends with this process, which holds the other end of its socket."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
        env = {"LANG": "C.UTF-8", "PYTHONPATH": python_path}
        subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env=env, start_new_session=True, **quiet)
    return ours


def _fork_for_each_request():
    """Returns only in a fork."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests:
        while (received := socket.recv_fds(requests, 1 << 18, 3))[0]:
            request, descriptors, *_ = received
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return *json.loads(request), *descriptors
            for descriptor in descriptors:
                os.close(descriptor)
    os._exit(0)


def _become(command, env, cwd, news, stdout, stderr):
    """One fork stays behind, to learn how the other ends."""
    if pid := os.fork():
        try:
            os.write(news, _NUMBER.pack(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
        finally:
            os._exit(0)
    os.setsid()
    os.write(news, _NUMBER.pack(os.getpid()))
    os.close(news)
    for target, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), stdout, stderr]):
        os.dup2(descriptor, target)
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.argv = command
    try:
        importlib.import_module("transit_site.cli").main()
    except SystemExit as ended:
        _leave(ended.code)


def _leave(status):
    """All of an exit but the freeing of objects, for which a fork would have to copy every page."""
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush(), sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    gc.disable()
    for _name in _LIBRARIES.split():
        importlib.import_module(_name)
    gc.freeze()
    _become(*_fork_for_each_request())
