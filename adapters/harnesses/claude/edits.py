"""Finds the files that a Claude Code session and its subagents have written, in their transcripts."""

import contextlib
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from adapters.harnesses.relaying.journal import Journal

_PATH_ARGUMENTS = {"Write": "file_path", "Edit": "file_path", "MultiEdit": "file_path", "NotebookEdit": "notebook_path"}
_CLUES = tuple(f'"{tool}"'.encode() for tool in _PATH_ARGUMENTS)
_SUBAGENTS_SECONDS = 1.0


class Edits:
    """Passes over the calls from before `since`, a Unix time: a resumed conversation has them all."""

    def __init__(self, since: float) -> None:
        self._since = since
        self._since_in_rows = datetime.fromtimestamp(since, UTC).isoformat(timespec="milliseconds")
        self._journals: dict[Path, Journal] = {}
        self._open_calls: dict[str, str] = {}  # each id's path
        self._next_look_at_subagents = 0.0

    def new_paths(self, transcript: Path) -> list[str]:
        files = [transcript]
        if time.monotonic() >= self._next_look_at_subagents:
            self._next_look_at_subagents = time.monotonic() + _SUBAGENTS_SECONDS
            with contextlib.suppress(OSError):
                subagents = transcript.with_suffix("").glob("subagents/**/*.jsonl")
                files += [file for file in subagents if file.stat().st_mtime >= self._since]
        return [path for file in files for path in self._read_on(file)]

    def _read_on(self, file: Path) -> Iterator[str]:
        journal = self._journals.setdefault(file, Journal(file, *_CLUES))
        for row in journal.new_rows():
            if str(row.get("timestamp", "")) >= self._since_in_rows:
                yield from self._read(row)
                # A result does not name its tool, and most results are not worth parsing.
                journal.clues = (*_CLUES, *(id.encode() for id in self._open_calls))

    def _read(self, row: dict[str, Any]) -> Iterator[str]:
        match row:
            case {"message": {"content": list(blocks)}}:
                for block in blocks:
                    if path := self._written_by(block):
                        yield path

    def _written_by(self, block: object) -> str:
        match block:
            case {"type": "tool_use", "id": str(id), "name": str(tool), "input": dict(arguments)}:
                if tool in _PATH_ARGUMENTS and isinstance(path := arguments.get(_PATH_ARGUMENTS[tool]), str):
                    self._open_calls[id] = path
            case {"type": "tool_result", "tool_use_id": str(id), "is_error": True}:
                self._open_calls.pop(id, None)
            case {"type": "tool_result", "tool_use_id": str(id)}:
                return self._open_calls.pop(id, "")
        return ""
