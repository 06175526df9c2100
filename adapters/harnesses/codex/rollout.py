"""What Codex has written down about a thread: its rollout file, and its rows in the durable queue."""

import contextlib
import itertools
import json
import sqlite3
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from adapters.harnesses.codex.origin import Origin, from_rollout
from adapters.harnesses.relaying.journal import Journal
from adapters.harnesses.relaying.relay import Mark, marks_in
from mesh.protocol.limits import DAY

_TURN_CLUES = (b'"task_started"', b'"task_complete"', b'"turn_aborted"')
_CLUES = (b"/transit", b'"session_meta"', b'_call"', b'"FileChange"', *_TURN_CLUES)
_FRESH_EDIT_SECONDS = 60  # An older one is part of a resumed conversation.


class Rollout:
    def __init__(self, home: Path, thread_id: str, codex_started: float) -> None:
        self.held: Counter[Mark] = Counter()
        self.queued: set[Mark] = set()
        self.busy = self.last_turn_was_mail = False
        self.was_interrupted = False  # in its last turn
        self.error = ""  # the kind of error with which the last turn ended
        self.last_tool = ""  # of the running turn
        self.prompts = 0  # the turns that did not come from the queue
        self.origin: Origin | None = None
        self._home, self._id = home, thread_id
        self._since = datetime.fromtimestamp(codex_started, UTC).isoformat(timespec="milliseconds")
        self._edited: list[str] = []
        self._journal: Journal | None = None
        self._days = {"*/*/*"}

    @property
    def exists(self) -> bool:
        """A thread has no file until its first turn."""
        return self._journal is not None

    def catch_up(self) -> None:
        self._journal = self._journal or self._find()
        for row in self._journal.new_rows() if self._journal else ():
            self._read(row)

    def take_edits(self) -> list[str]:
        """Gives the files that the thread's patches have changed since the last call."""
        paths, self._edited = self._edited, []
        return paths

    def read_queue(self) -> None:
        """The queue survives a crash and a resume, so whatever is in it must not be pushed again."""
        for path in self._home.glob("queue_*.sqlite"):
            with (
                contextlib.suppress(sqlite3.Error, ValueError, KeyError, TypeError),
                contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as queue,
            ):
                rows = queue.execute("SELECT payload_json FROM queued_items WHERE thread_id = ?", [self._id])
                self.queued = {mark for (item,) in rows for mark in _marks(json.loads(item)["UserInput"]["content"])}

    def queues(self, mark: Mark) -> bool:
        return mark in self.queued

    def sync(self) -> None:
        if self._journal:
            self._journal.sync()

    def _find(self) -> Journal | None:
        files = (self._home.glob(f"sessions/{day}/rollout-*{self._id}*.jsonl") for day in self._days)
        path = next(itertools.chain.from_iterable(files), None)
        # Not among the old ones, so it will be filed under the day that it began or today, in Codex's time zone.
        moments = [moment + shift for moment in (created_at(self._id), time.time()) for shift in (-DAY, 0, DAY)]
        self._days = {f"{datetime.fromtimestamp(moment, UTC):%Y/%m/%d}" for moment in moments}
        return Journal(path, *_CLUES) if path else None

    def _read(self, row: dict[str, Any]) -> None:
        match row.get("type"), row.get("payload"):
            case "session_meta", dict(meta):
                self.origin = self.origin or from_rollout(meta)
            case "response_item", {"type": "message", "role": "user", "content": list(content)}:
                self.held.update(_marks(content))
            case "response_item", {"type": "function_call" | "custom_tool_call", "name": str(tool)}:
                self.last_tool = tool
            case "event_msg", {
                "item": {"type": "FileChange", "status": "completed", "changes": dict(changes)},
                "thread_id": self._id,  # A fork also has its parent's rows.
                "completed_at_ms": int(milliseconds),
            } if time.time() - milliseconds / 1000 < _FRESH_EDIT_SECONDS:
                self._edited += [*changes, *filter(None, (change.get("move_path") for change in changes.values()))]
            # A turn of an earlier process was cut off, and has no row for its end.
            case "event_msg", {"type": "task_started"} if row.get("timestamp", "") >= self._since:
                self.busy = True
                self.error = self.last_tool = ""
                self.last_turn_was_mail = (row["payload"].get("turn_attribution") or {}).get("turn_trigger") == "queue"
                self.prompts += not self.last_turn_was_mail
            case "event_msg", {"type": "task_complete" | "turn_aborted"}:
                self.error = _kind_of(row["payload"].get("error")) if self.busy else ""
                self.busy = False
                self.was_interrupted = row["payload"]["type"] == "turn_aborted"


def created_at(thread_id: str) -> float:
    """A thread's id is a UUIDv7."""
    return int(thread_id.replace("-", "")[:12], 16) / 1000


def _kind_of(error: object) -> str:
    """Leaves out the error's message, in which a provider may quote a key."""
    match error:
        case {"codex_error_info": str(kind)}:
            return kind
        case {"codex_error_info": dict(kinds)} if kinds:
            return str(next(iter(kinds)))
    return "error" if error else ""


def _marks(content: list[dict[str, Any]]) -> list[Mark]:
    return [mark for part in content for mark in marks_in(part.get("text", ""))]
