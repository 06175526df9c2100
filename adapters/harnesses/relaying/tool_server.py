"""Tells when a harness has Transit's tools. A session woken before then reads a message that it cannot answer."""

import contextlib
import time

import psutil

from mesh.client.system import started_at

_QUIET_SECONDS = 0.3
_RESTART_SECONDS = 5
_LONGEST_START_SECONDS = 120


class ToolServer:
    """`transit mcp` starts beside the adapter, and takes longer. Once it falls quiet, its handshake is over."""

    def __init__(self, harness_pid: int) -> None:
        self._harness_pid = harness_pid
        self._is_up = False
        self._work_done, self._quiet_since = -1.0, 0.0

    def is_up(self) -> bool:
        with contextlib.suppress(psutil.Error):
            return self._is_up or self._look()
        return False

    def _look(self) -> bool:
        starting = [child for child in psutil.Process(self._harness_pid).children() if _is_young_server(child)]
        if not starting:
            # Codex kills a server that is slow to answer, and starts it once more.
            return self._work_done < 0 or time.monotonic() - self._quiet_since > _RESTART_SECONDS
        work_done = sum(sum(server.cpu_times()[:2]) for server in starting)
        if work_done != self._work_done or any(server.status() != psutil.STATUS_SLEEPING for server in starting):
            self._work_done, self._quiet_since = work_done, time.monotonic()
        self._is_up = time.monotonic() - self._quiet_since >= _QUIET_SECONDS
        return self._is_up


def _is_young_server(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        is_young = time.time() - started_at(process) < _LONGEST_START_SECONDS
        return is_young and " ".join(process.cmdline()).endswith("transit mcp")
    return False
