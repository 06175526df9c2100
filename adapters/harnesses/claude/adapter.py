"""Keeps the session of one `claude` process registered, and relays its messages."""

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from adapters.harnesses.claude.edits import Edits
from adapters.harnesses.claude.notes import Notes
from adapters.harnesses.claude.process import ClaudeProcess, Shown, config_folder
from adapters.harnesses.claude.transcript import Transcript
from adapters.harnesses.relaying.adapter import ResidentAdapter
from adapters.harnesses.relaying.link import NO_ATTENTION, Attention, blocked_by
from adapters.harnesses.relaying.relay import Route
from mesh.client.folder import DataFolder
from mesh.protocol.errors import TransitError
from mesh.protocol.presence import FAILED


class ClaudeAdapter(ResidentAdapter[Transcript]):
    _process: ClaudeProcess
    _notes: Notes

    def __init__(
        self, folder: DataFolder, claude: ClaudeProcess, notes: Notes, route: Route, log: Callable[[str], None]
    ) -> None:
        super().__init__(folder, claude, notes, route, log)
        self._edits = Edits(max(claude.started, notes.edits_reported_at()))
        self._found_transcript: Path | None = None

    def _new_transcript(self) -> Transcript:
        return Transcript()

    def _look(self, session: dict[str, Any]) -> None:
        shown = self._process.shown() or Shown(session.get("busy", False))
        self._transcript.catch_up(self._transcript_path(session), shown.busy, map(tuple, session.get("prompted", [])))
        self.link.report(shown.busy, self._transcript.title, self._attention(shown, session.get("error", "")))
        self._report_edits(self._transcript_path(session))

    def _report_edits(self, transcript: Path | None) -> None:
        if transcript and (paths := self._edits.new_paths(transcript)):
            self.link.report_edits(paths)
            with contextlib.suppress(OSError):
                self._notes.record_edits_reported(time.time())

    def _attention(self, shown: Shown, error: str) -> Attention:
        if shown.dialog:
            return blocked_by(shown.dialog, self._transcript.tool_in_use())
        return Attention(FAILED, error) if error and not shown.busy else NO_ATTENTION

    def _session(self) -> dict[str, Any]:
        # The variable is only a stopgap until the first hook has run: it goes stale with a clear.
        session = self._notes.session() or {"id": os.environ.get("CLAUDE_CODE_SESSION_ID")}
        if not session["id"]:
            raise TransitError("no_identity", "Claude Code named no session; run `transit install claude` again.")
        return session

    def _leave_conversation(self) -> None:
        super()._leave_conversation()
        self._edits = Edits(time.time())

    def _transcript_path(self, session: dict[str, Any]) -> Path | None:
        if session.get("transcript"):
            return Path(session["transcript"])
        if not self._found_transcript:
            self._found_transcript = next(config_folder().glob(f"projects/*/{session['id']}.jsonl"), None)
        return self._found_transcript
