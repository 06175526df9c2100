"""The notes by which each `transit mcp` tells its session's adapter that the harness has Transit's tools."""

import contextlib
import math
import os
import time

from mesh.client.folder import DataFolder

_OVER = b"over"


class HandshakeNote:
    """This process's note. It is empty from the start, which tells this server from one that leaves no notes."""

    def __init__(self, folder: DataFolder) -> None:
        self._path = folder.handshakes / str(os.getpid())
        self._due_at = math.inf
        self._is_over = False
        with contextlib.suppress(OSError):  # Without a data folder there is no daemon, and so nothing to push.
            folder.handshakes.mkdir(mode=0o700, exist_ok=True)
            self._path.write_bytes(b"")
            _sweep(folder)

    def handshake_ends_in(self, seconds: float) -> None:
        """Has the note written in this many seconds, unless it is due sooner."""
        if not self._is_over:
            self._due_at = min(self._due_at, time.monotonic() + seconds)

    def seconds_until_due(self) -> float:
        return max(0, self._due_at - time.monotonic())

    def write_if_due(self) -> None:
        if not self.seconds_until_due():
            self._is_over = True
            self._due_at = math.inf
            try:
                self._path.write_bytes(_OVER)
            except OSError:
                self.remove()  # An empty note would keep the adapter waiting.

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()


def is_handshake_over(folder: DataFolder, pid: int, since: float) -> bool | None:
    """Gives None if that process has left no note since this time. An older note is an earlier process's."""
    path = folder.handshakes / str(pid)
    try:
        return path.read_bytes() == _OVER if path.stat().st_mtime >= since else None
    except OSError:
        return None


def _sweep(folder: DataFolder) -> None:
    """Removes the notes of processes that were killed."""
    for path in folder.handshakes.iterdir():
        try:
            os.kill(int(path.name), 0)
        except (OSError, ValueError, OverflowError):
            path.unlink(missing_ok=True)
