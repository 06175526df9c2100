"""What a Qwen Code chat file proves."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from adapters.harnesses.relaying.escaping import unescape
from adapters.harnesses.relaying.journal import Journal
from adapters.harnesses.relaying.relay import Mark, marks_in

_FRAMES = ("<cross_session_message", "<qwen:user-prompt-submit-context>")


class Transcript:
    """One conversation, which goes on in a new file after a clear."""

    def __init__(self) -> None:
        self.held: Counter[Mark] = Counter()
        self.busy = False
        self.title = ""
        self.woken_at = ""  # No hook tells of a turn that a message has started.
        self._unprovable: set[Mark] = set()
        self._journals: list[Journal] = []

    def catch_up(self, path: Path) -> None:
        if not (self._journals and self._journals[-1].path == path):
            self._journals = [*self._journals[-1:], Journal(path, b"/transit", b'"notification"', b'"custom_title"')]
        self.read_on()

    def read_on(self) -> None:
        for journal in self._journals:
            for row in journal.new_rows():
                self._read(row)

    def do_without_proof(self, marks: Iterable[Mark]) -> None:
        """A session that saves nothing can never give proof. It has these messages, so it must not get them again."""
        self._unprovable.update(marks)

    def queues(self, mark: Mark) -> bool:
        return mark in self._unprovable

    def sync(self) -> None:
        for journal in self._journals:
            journal.sync()

    def _read(self, row: dict[str, Any]) -> None:
        match row:
            case {"isSidechain": True}:
                pass
            case {"type": "user", "message": {"parts": list(parts)}}:
                self.held.update(mark for part in parts for mark in _marks(part))
                if row.get("subtype") == "notification":
                    self.woken_at = str(row.get("timestamp", ""))
            case {"subtype": "custom_title", "systemPayload": {"customTitle": str(title)}}:
                self.title = title


def _marks(part: object) -> Iterable[Mark]:
    match part:
        # Only inside Qwen Code's own frames is `&lt;transit` an envelope, and not somebody's attempt at a forgery.
        case {"text": str(text)} if text.startswith(_FRAMES):
            return marks_in(unescape(text))
    return ()
