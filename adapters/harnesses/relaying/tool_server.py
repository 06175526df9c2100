"""Tells when a harness has Transit's tools. A session woken before then reads a message that it cannot answer."""

import contextlib
import time

import psutil

from mesh.client.folder import DataFolder
from mesh.client.handshakes import is_handshake_over
from mesh.client.processes import is_transit_mcp
from mesh.client.system import started_at

_QUIET_SECONDS = 0.3
_LONG_QUIET_SECONDS = 2
_CLOCK_SLACK_SECONDS = 2
_RESTART_SECONDS = 5
_LONGEST_START_SECONDS = 120


class ToolServer:
    """Follows the `transit mcp` that starts beside the adapter, and which says when its handshake is over."""

    def __init__(self, folder: DataFolder, harness_pid: int) -> None:
        self._folder = folder
        self._harness_pid = harness_pid
        self._is_up = False
        self._seen_at: float | None = None
        self._work_done = -1.0
        self._quiet_since = 0.0
        self._asleep_since = 0.0

    def is_up(self) -> bool:
        with contextlib.suppress(psutil.Error):
            return self._is_up or self._look()
        return False

    def _look(self) -> bool:
        starting = [child for child in psutil.Process(self._harness_pid).children() if _is_young_server(child)]
        if not starting:
            # Codex kills a server that is slow to answer, and starts it once more.
            return self._seen_at is None or time.monotonic() - self._seen_at > _RESTART_SECONDS
        self._seen_at = time.monotonic()
        notes = {
            server: is_handshake_over(self._folder, server.pid, since=started_at(server) - _CLOCK_SLACK_SECONDS)
            for server in starting
        }
        silent = [server for server, is_over in notes.items() if is_over is None]
        self._is_up = (not silent or self._have_fallen_quiet(silent)) and False not in notes.values()
        return self._is_up

    def _have_fallen_quiet(self, servers: list[psutil.Process]) -> bool:
        """Judges a 0.1.0 server, which leaves no note. macOS calls it running even while it sleeps."""
        now = time.monotonic()
        work_done = sum(sum(server.cpu_times()[:2]) for server in servers)
        if work_done != self._work_done:
            self._work_done = work_done
            self._quiet_since = self._asleep_since = now
        if any(server.status() != psutil.STATUS_SLEEPING for server in servers):
            self._asleep_since = now
        return now - self._asleep_since >= _QUIET_SECONDS or now - self._quiet_since >= _LONG_QUIET_SECONDS


def _is_young_server(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        is_young = time.time() - started_at(process) < _LONGEST_START_SECONDS
        return is_young and is_transit_mcp(process)
    return False
