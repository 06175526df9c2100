"""Finds `transit mcp` somebody to serve its lines: the daemon if it can, and else a stand-in of its own."""

import contextlib
import os
import signal
import socket
import sys
import time
from collections.abc import Collection
from typing import NoReturn

from mesh.client.daemon_client import caller_hints, encode_call, exchange_on
from mesh.client.folder import DataFolder
from mesh.client.start_up import loading
from mesh.protocol.adapters.harnesses import HarnessSpec

_CHUNK = 1 << 16
_ACCEPT_SECONDS = 2
_RETRY_SECONDS = 60


class Server:
    """A connection to an MCP server. It never waits, since that server may be stuck."""

    def __init__(self, connection: socket.socket, stand_in_pid: int = 0) -> None:
        connection.setblocking(False)
        self.stand_in_pid = stand_in_pid
        self.has_answered = False
        self.unsent = bytearray()
        self._connection = connection
        self._started = b""

    def fileno(self) -> int:
        return self._connection.fileno()

    def send(self, lines: bytes = b"") -> None:
        """Sends as much as the server takes now. If it has gone, `receive` says so."""
        self.unsent += lines
        try:
            del self.unsent[: self._connection.send(self.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self.unsent.clear()

    def receive(self) -> list[bytes] | None:
        """Gives the whole lines that have arrived, or None if the server has gone."""
        try:
            data = self._connection.recv(_CHUNK)
        except BlockingIOError:
            return []
        except OSError:
            return None
        if not data:
            return None
        self.has_answered = True
        *lines, self._started = (self._started + data).split(b"\n")
        return lines

    def close(self) -> None:
        self._connection.close()
        if self.stand_in_pid:
            with contextlib.suppress(OSError):
                os.kill(self.stand_in_pid, signal.SIGKILL)  # It keeps nothing, and may still be loading the SDK.
                os.waitpid(self.stand_in_pid, 0)


class Dialler:
    """Makes connections, and remembers a daemon that would not serve, so as not to ask it at every call."""

    def __init__(self, folder: DataFolder, harnesses: Collection[HarnessSpec]) -> None:
        self._folder = folder
        self._harnesses = harnesses
        hints = caller_hints()
        self._opening = encode_call(1, "mcp", {}, hints)
        # A daemon types the tmux line only for a `transit mcp` that is connected.
        self.stays_connected = bool(hints["tmux_wake"] or hints["pane_id"])
        self._tried_socket: tuple[int, int] | None = None
        self._tried_at = 0.0

    def is_daemon_worth_a_try(self) -> bool:
        return self._socket_stamp() != self._tried_socket or time.monotonic() - self._tried_at > _RETRY_SECONDS

    def to_daemon(self) -> Server | None:
        """Gives None if the daemon is too old or too slow to serve MCP. Raises OSError if it cannot be reached."""
        self._tried_socket = self._socket_stamp()
        self._tried_at = time.monotonic()
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                answer = exchange_on(connection, self._folder.daemon_socket, self._opening, _ACCEPT_SECONDS)
            except TimeoutError:
                return None
            return None if "error" in answer else Server(connection.dup())

    def to_stand_in(self, harness_output: int) -> Server:
        """The stand-in is a child process, so that the SDK's memory is given back once a daemon takes over."""
        ours, theirs = socket.socketpair()
        if not (pid := os.fork()):
            ours.close()
            os.close(harness_output)
            self._be_the_stand_in(theirs)
        theirs.close()
        return Server(ours, pid)

    def _be_the_stand_in(self, connection: socket.socket) -> NoReturn:
        try:
            with loading():
                import asyncio

                from mesh.mcp import stand_in
            asyncio.run(stand_in.serve(connection, self._folder, self._harnesses))
        except Exception:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(0)

    def _socket_stamp(self) -> tuple[int, int] | None:
        """Tells one daemon's socket from the next one's."""
        try:
            found = self._folder.daemon_socket.stat()
        except OSError:
            return None
        return found.st_ino, found.st_ctime_ns
