"""What a Gemini CLI chat file proves."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from adapters.harnesses.relaying.escaping import unescape
from adapters.harnesses.relaying.journal import Journal
from adapters.harnesses.relaying.relay import Mark, marks_in

_READING_TOOLS = {f"mcp_transit_{name}" for name in ("read_inbox", "wait_for_message", "read_message")}
_HTTP_STATUS = re.compile(r'(?:"code":\s*|status:? )([45]\d\d)\b')


class Transcript:
    """Holds an envelope once it has been in a prompt, or the model has read it with one of Transit's tools."""

    busy = True  # Only a hook reads it, and Gemini CLI shows nothing new while it waits for that.

    def __init__(self, path: Path) -> None:
        self.held: Counter[Mark] = Counter()
        self._journal = Journal(path, b"/transit", b'"$rewindTo"')
        self._marks_by_row: dict[str, list[Mark]] = {}

    def read_on(self) -> None:
        for row in self._journal.new_rows():
            self._read(row)
        self.held = Counter(mark for marks in self._marks_by_row.values() for mark in marks)

    def queues(self, mark: Mark) -> bool:
        return False

    def sync(self) -> None:
        self._journal.sync()

    def error(self) -> str:
        """Names the kind of error in which the last turn has ended, if it has."""
        for row in reversed(self._journal.last_rows(b'"type"')):
            match row:
                case {"type": "error", "content": content}:
                    status = _HTTP_STATUS.search(str(content))
                    return f"HTTP {status[1]}" if status else "API error"
                case {"type": "user" | "gemini"}:
                    break
        return ""

    def _read(self, row: dict[str, Any]) -> None:
        match row:
            case {"type": "user", "id": str(id), "content": list(parts)}:
                self._marks_by_row[id] = [mark for part in parts for mark in _marks(part)]
            case {"$rewindTo": str(id)}:  # Gemini CLI takes back a prompt whose request has failed.
                self._marks_by_row.pop(id, None)


def _marks(part: object) -> Iterable[Mark]:
    match part:
        case {"text": str(text)}:
            return marks_in(unescape(text) if text.startswith("<hook_context>") else text)
        case {"functionResponse": {"name": str(tool), "response": {"output": str(text)}}} if tool in _READING_TOOLS:
            return marks_in(text)
    return ()
