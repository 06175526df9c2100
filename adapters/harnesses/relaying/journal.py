"""Follows a file of JSON lines that a harness appends to, such as a transcript."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mesh.client import folder

_TAIL_BYTES = 1024 * 1024


class Journal:
    """Only lines that hold one of the `clues` are parsed, since a transcript can run to hundreds of megabytes."""

    def __init__(self, path: Path, *clues: bytes) -> None:
        self.path, self.clues = path, clues
        self._inode, self._offset = 0, 0

    def new_rows(self) -> Iterator[dict[str, Any]]:
        """The whole rows written since the last call; all of them again if the file was rewritten."""
        with contextlib.suppress(OSError), self.path.open("rb") as file:
            stat = os.fstat(file.fileno())
            if stat.st_ino != self._inode or stat.st_size < self._offset:
                self._inode, self._offset = stat.st_ino, 0
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                if any(clue in line for clue in self.clues) and isinstance(row := _parse(line), dict):
                    yield row

    def last_rows(self, clue: bytes) -> list[dict[str, Any]]:
        """The rows near the end that hold this clue, whether or not they have been read."""
        with contextlib.suppress(OSError), self.path.open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
            return [row for line in file if clue in line and isinstance(row := _parse(line), dict)]
        return []

    @property
    def bytes_read(self) -> int:
        return self._offset

    def sync(self) -> None:
        """Puts what was read on disk. Harnesses don't, and an acknowledgement must outlast a power cut."""
        with contextlib.suppress(OSError):
            folder.sync(self.path)


def _parse(line: bytes) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
