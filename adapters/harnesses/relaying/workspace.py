"""A folder in which the adapter processes of one harness process meet: for locks, and for notes to each other."""

import contextlib
import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import psutil

from mesh.client.folder import DataFolder
from mesh.client.processes import is_alive
from mesh.client.system import started_at

_CLOCK_SLACK_SECONDS = 2


class Workspace:
    def __init__(self, folder: DataFolder, harness: str, pid: int) -> None:
        if not folder.root.is_dir():
            folder.create()
        self._root = folder.root / "adapters" / harness / str(pid)
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def claim(self, role: str) -> BinaryIO:
        """Waits to be the only process in the role, which it stays until the file is closed."""
        file = self._lock_file(role)
        fcntl.flock(file, fcntl.LOCK_EX)
        return file

    def try_claim(self, role: str) -> BinaryIO | None:
        file = self._lock_file(role)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        return file

    def is_claimed(self, role: str) -> bool:
        if claim := self.try_claim(role):
            claim.close()
        return claim is None

    def forget_before(self, moment: float) -> None:
        """Drops what an earlier process with the same pid left behind."""
        for path in self._root.glob("*.json"):
            with contextlib.suppress(OSError):
                if path.stat().st_mtime < moment - _CLOCK_SLACK_SECONDS:
                    path.unlink()

    def sweep(self) -> None:
        """Removes the notes of every process that has ended."""
        for other in self._root.parent.glob("*"):
            if other.name.isdigit() and not psutil.pid_exists(int(other.name)):
                shutil.rmtree(other, ignore_errors=True)

    def read(self, name: str) -> dict[str, Any]:
        return _read(self._path(name))

    def read_others(self, name: str) -> Iterator[dict[str, Any]]:
        """This note of each of the harness's other running processes."""
        for path in self._root.parent.glob(f"*/{name}.json"):
            with contextlib.suppress(OSError, ValueError, psutil.Error):
                process = psutil.Process(int(path.parent.name))
                is_current = path.stat().st_mtime >= started_at(process) - _CLOCK_SLACK_SECONDS
                if is_current and path.parent != self._root and is_alive(process):
                    yield _read(path)

    def write(self, name: str, note: dict[str, Any]) -> None:
        # Not synced: a note means nothing once its process has gone, and a prompt may be waiting for this.
        draft = self._root / f"{name}.{os.getpid()}"
        draft.write_text(json.dumps(note))
        draft.replace(self._path(name))

    def _path(self, name: str) -> Path:
        return self._root / f"{name}.json"

    def _lock_file(self, role: str) -> BinaryIO:
        return (self._root / f"{role}.lock").open("ab")


def _read(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
