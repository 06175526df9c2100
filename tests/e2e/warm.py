"""Runs `transit` commands in processes forked from one that has imported the libraries, which halves their cost.

Transit's own code is loaded afresh in each. Run as a script, this is that first process.
"""

import functools
import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback

_LIBRARIES = """
asyncio cryptography.fernet importlib.metadata msgspec multiprocessing prometheus_client psutil rich.console rich.table
tomllib django.contrib.admin django.contrib.auth.hashers django.core.management django.db.backends.sqlite3.base
django.db.migrations.recorder django.urls django.utils.log
"""
_starting = threading.Lock()


def run(arguments, env, cwd, timeout):
    """Gives the exit status, and what was written to standard output and error."""
    ours, theirs = socket.socketpair()
    with ours, tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        with theirs, _starting:
            request = json.dumps([arguments, env, str(cwd)]).encode()
            socket.send_fds(_parent(), [request], [theirs.fileno(), output.fileno(), errors.fileno()])
        ours.settimeout(timeout)
        status = int(ours.recv(8) or -1)
        output.seek(0), errors.seek(0)
        return status, output.read(), errors.read()


@functools.cache
def _parent():
    """It ends with this process, which holds the other end of its socket."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
        subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env={"LANG": "C.UTF-8"}, **quiet)
    return ours


def _serve():
    gc.disable()
    for name in _LIBRARIES.split():
        importlib.import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=0)
    while (received := socket.recv_fds(requests, 1 << 18, 3))[0]:
        request, descriptors, *_ = received
        if not os.fork():
            _become_command(*json.loads(request), *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _become_command(arguments, env, cwd, answer, output, errors):
    status = 1
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for target, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), output, errors]):
            os.dup2(descriptor, target)
        os.environ.clear()
        os.environ.update(env)
        os.chdir(cwd)
        sys.argv = ["transit", *arguments]
        importlib.import_module("transit_site.cli").main()
    except SystemExit as ended:
        status = ended.code
    except BaseException:
        traceback.print_exc()
    finally:
        if database := sys.modules.get("django.db"):
            database.connections.close_all()
        sys.stdout.flush(), sys.stderr.flush()
        os.write(answer, str(status).encode())
        os._exit(0)


if __name__ == "__main__":
    _serve()
