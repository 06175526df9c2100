"""What a Claude Code transcript proves."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from adapters.harnesses.relaying.escaping import unescape
from adapters.harnesses.relaying.journal import Journal
from adapters.harnesses.relaying.relay import Mark, marks_in

_MONITOR_EVENT = re.compile(r"<event>(.*?)</event>", re.DOTALL)


class Transcript:
    """One conversation, which goes on in a new file after a clear."""

    def __init__(self) -> None:
        self.held: Counter[Mark] = Counter()
        self.busy, self.title = False, ""
        self._journals: list[Journal] = []
        self._enqueued: set[Mark] = set()
        self._prompted: set[Mark] = set()
        self._open_call = (0, "")  # how much had been read when it was last looked for, and its tool
        self._since = datetime.now(UTC).isoformat(timespec="milliseconds")

    def catch_up(self, path: Path | None, busy: bool, prompted: Iterable[Mark] = ()) -> None:
        self.busy, self._prompted = busy, set(prompted)
        if path and not (self._journals and self._journals[-1].path == path):
            self._journals = [*self._journals[-1:], Journal(path, b"/transit", b"-title")]
        self.read_on()

    def read_on(self) -> None:
        for journal in self._journals:
            for row in journal.new_rows():
                self._read(row)

    def queues(self, mark: Mark) -> bool:
        # An idle session empties its queue at once, so what is still missing then was dropped.
        if self.busy and mark in self._enqueued:
            return True
        # A session that saves nothing can never give proof. It has the message, so it must not get it again.
        return mark in self._prompted and not any(journal.path.exists() for journal in self._journals)

    def tool_in_use(self) -> str:
        """Names the tool of the first call in the last answer that has no result yet."""
        if not self._journals:
            return ""
        journal = self._journals[-1]
        if self._open_call[0] != journal.bytes_read:
            self._open_call = (journal.bytes_read, _first_open_call(journal.last_rows(b'"tool_use')))
        return self._open_call[1]

    def sync(self) -> None:
        for journal in self._journals:
            journal.sync()

    def _read(self, row: dict[str, Any]) -> None:
        match row:
            case {"isSidechain": True} | {"isCompactSummary": True}:
                pass
            case {"type": "user", "message": {"content": content}}:
                self._hold(content)
            case {"type": "attachment", "attachment": {"type": "queued_command", "prompt": content}}:
                self._hold(content)
            case {"type": "attachment", "attachment": {"type": "hook_additional_context", "content": list(texts)}}:
                for text in texts:
                    self._hold(text)
            # The queue is in memory: a row from before a resume stands for nothing.
            case {"operation": "enqueue", "content": content, "timestamp": str(time)} if time >= self._since:
                self._enqueued.update(_marks(content))
            case {"type": "custom-title", "customTitle": str(title)}:
                self.title = title
            case {"type": "ai-title", "aiTitle": str(title)}:
                self.title = self.title or title

    def _hold(self, content: object) -> None:
        marks = _marks(content)
        self.held.update(marks)
        self._enqueued.difference_update(marks)


def _first_open_call(rows: list[dict[str, Any]]) -> str:
    tools: dict[str, str] = {}
    answer_id = None
    for message in (row["message"] for row in rows if isinstance(row.get("message"), dict)):
        if message.get("id", answer_id) != answer_id:  # A call that was cut off never gets a result.
            answer_id = message["id"]
            tools.clear()
        for block in message.get("content") or ():
            match block:
                case {"type": "tool_use", "id": str(id), "name": str(name)}:
                    tools[id] = name
                case {"type": "tool_result", "tool_use_id": str(id)}:
                    tools.pop(id, None)
    return next(iter(tools.values()), "")


def _marks(content: object) -> list[Mark]:
    if isinstance(content, list):
        # A tool's result has no `text` of its own, so what a tool merely printed proves nothing.
        return [mark for block in content if isinstance(block, dict) for mark in _marks(block.get("text"))]
    if not isinstance(content, str):
        return []
    # Only a monitor's event is escaped. Elsewhere `&lt;transit` is somebody's attempt at a forgery.
    if marks := list(marks_in(content)):
        return marks
    events = map(unescape, _MONITOR_EVENT.findall(content))
    return [mark for event in events for mark in marks_in(event)]
