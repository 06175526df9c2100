"""Keeps the session of one `claude` process registered, and relays its messages."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from adapters.harnesses.claude.edits import Edits
from adapters.harnesses.claude.notes import Notes
from adapters.harnesses.claude.process import ClaudeProcess, Shown, config_folder
from adapters.harnesses.claude.routes import NextPrompt
from adapters.harnesses.claude.transcript import Transcript
from adapters.harnesses.relaying.link import NO_ATTENTION, Attention, Identity, Link, blocked_by, wait
from adapters.harnesses.relaying.relay import Relay, Route
from adapters.harnesses.relaying.tool_server import ToolServer
from mesh.client.folder import DataFolder
from mesh.protocol.errors import TransitError
from mesh.protocol.presence import FAILED

_PARTING_SECONDS = 1.0  # Claude Code kills a hook 1.5 s after asking it to end


class ClaudeAdapter:
    """Follows one `claude` process from session to session, and relays messages to the current one by `route`."""

    def __init__(
        self, folder: DataFolder, claude: ClaudeProcess, notes: Notes, route: Route, log: Callable[[str], None]
    ) -> None:
        self._folder = folder
        self._claude = claude
        self._notes = notes
        self._route = route
        self._log = log
        self._handover = notes.handover()
        self._registered_id, handed = self._handover
        self._tools = ToolServer(folder, claude.pid)
        self._next_prompt = NextPrompt(notes, lambda: _without_pid(self.link.identity.session_id))
        self._relay = Relay(route, self._tools.is_up, handed, quiet_route=self._next_prompt)
        self._transcript = Transcript()
        self._edits = Edits(max(claude.started, notes.edits_reported_at()))
        self._found_transcript: Path | None = None
        self.link = self._link_for(self._session())

    def run(self, ended: threading.Event, done: Callable[[], object] = lambda: False) -> None:
        """Relays until Claude Code ends, `ended` is set, or `done` says that this adapter has done its part."""
        while self._claude.is_running() and not ended.is_set():
            self._step()
            if done():
                return
            wait([self.link], eager=self.link.has_waking and not self._transcript.busy)
        self._part()

    def _part(self) -> None:
        """Waits a moment for the last proof, because Claude Code writes its transcript in batches."""
        deadline = time.monotonic() + _PARTING_SECONDS
        while True:
            may_write_more = self._claude.is_running() and time.monotonic() < deadline
            self._acknowledge()
            if not (may_write_more and self._relay.awaits_proof(self.link)):
                return
            wait([], eager=True)

    def _acknowledge(self) -> None:
        self._transcript.read_on()
        self._relay.acknowledge(self.link, self._transcript)

    def _step(self) -> None:
        session = self._session()
        if session["id"] != _without_pid(self.link.identity.session_id):
            self._switch_to(session)
        shown = self._claude.shown() or Shown(session.get("busy", False))
        self._transcript.catch_up(self._transcript_path(session), shown.busy, map(tuple, session.get("prompted", [])))
        self.link.report(shown.busy, self._transcript.title, self._attention(shown, session.get("error", "")))
        self.link.exchange()
        self._report_edits(self._transcript_path(session))
        if self.link.was_registered:  # the daemon may have answered and gone within one exchange
            self._registered_id = self.link.identity.session_id
        if self.link.registered:
            self._relay.step(self.link, self._transcript)
            self._leave_handover()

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

    def _switch_to(self, session: dict[str, Any]) -> None:
        if _without_pid(self.link.identity.session_id) in session.get("earlier", []):
            self.link.close()
        else:
            # The user resumed or forked: this is another agent now.
            self._acknowledge()
            self.link.unregister()
            self._relay = Relay(self._route, self._tools.is_up, quiet_route=self._next_prompt)
            self._transcript = Transcript()
            self._edits = Edits(time.time())
        self.link = self._link_for(session)

    def _link_for(self, session: dict[str, Any]) -> Link:
        earlier = session.get("earlier") or [""]
        identity = Identity(
            harness="claude",
            session_id=self._id_to_register(session["id"]),
            pid=self._claude.pid,
            cwd=session.get("cwd") or self._claude.cwd,
            name=os.environ.get("TRANSIT_AGENT_NAME", ""),
            # If the daemon was away for several clears, it knows only the last id that it saw.
            replaces=self._registered_id if _without_pid(self._registered_id) in earlier else earlier[0],
        )
        return Link(self._folder.agent_socket, identity, self._log, keeps_quiet=True)

    def _id_to_register(self, id: str) -> str:
        """A session that is resumed while still open in another window must not take that window's address."""
        if _without_pid(self._registered_id) == id:
            return self._registered_id
        return f"{id}+{self._claude.pid}" if self._notes.is_open_elsewhere(id) else id

    def _transcript_path(self, session: dict[str, Any]) -> Path | None:
        if session.get("transcript"):
            return Path(session["transcript"])
        if not self._found_transcript:
            self._found_transcript = next(config_folder().glob(f"projects/*/{session['id']}.jsonl"), None)
        return self._found_transcript

    def _leave_handover(self) -> None:
        handover = (self._registered_id, list(self._relay.handed))
        if handover != self._handover:
            self._handover = handover
            with contextlib.suppress(OSError):
                self._notes.record_handover(*handover)


def _without_pid(registered_id: str) -> str:
    return registered_id.partition("+")[0]
