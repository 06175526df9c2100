"""The process of the harness that started this one."""

import os
from pathlib import Path
from typing import Self

import psutil

from mesh.client.processes import is_alive
from mesh.client.system import started_at
from mesh.protocol.adapters.harnesses import HarnessSpec
from mesh.protocol.errors import TransitError


class HarnessProcess:
    """A harness started inside another inherits its variables, so none of them is believed without a check."""

    def __init__(self, process: psutil.Process) -> None:
        self._process = process
        self.pid = process.pid

    @classmethod
    def nearest(cls, spec: HarnessSpec) -> Self:
        """Finds the same process as the daemon does when it looks for a caller's harness."""
        from mesh.daemon.sessions.processes import KnownHarnesses  # Claude Code's hook is spared this.

        for ancestor in KnownHarnesses([spec]).ancestry(os.getppid()):
            if ancestor.is_harness:
                return cls(psutil.Process(ancestor.process.pid))
        raise not_started_by(spec)

    @property
    def started(self) -> float:
        return started_at(self._process)

    @property
    def cwd(self) -> str:
        return self._process.cwd()

    def is_running(self) -> bool:
        return is_alive(self._process)

    def socket_in(self, variable: str) -> Path | None:
        """Gives the socket that this variable names, unless it is named after another process."""
        path = Path(os.environ.get(variable, ""))
        inherited = path.stem.isdigit() and int(path.stem) != self.pid
        return path if path.name and not inherited else None


def not_started_by(spec: HarnessSpec) -> TransitError:
    return TransitError("no_identity", f"{spec.title} did not start this; run `transit install {spec.name}` instead.")
