"""What the hooks and the successive adapters of one `claude` process leave for each other."""

import json
import sys
from typing import TYPE_CHECKING, Any

from adapters.harnesses.claude.process import ClaudeProcess
from adapters.harnesses.relaying.workspace import Workspace
from mesh.client.folder import DataFolder
from mesh.protocol import limits

if TYPE_CHECKING:
    from adapters.harnesses.relaying.relay import Mark

_SAME_CONVERSATION = ("clear", "compact")
_REMEMBERED = 2 * limits.DELIVERY_WINDOW


class Notes(Workspace):
    def __init__(self, folder: DataFolder, pid: int) -> None:
        super().__init__(folder, "claude", pid)

    def session(self) -> dict[str, Any]:
        """`id`, `transcript`, `cwd`, `busy`, `error`, `earlier` (the ids before a clear) and `prompted` (marks)."""
        return self.read("session")

    def record_hook(self, event: dict[str, Any], context: str = "") -> None:
        """`context` is what the hook adds to the prompt."""
        session = self.session()
        name = event["hook_event_name"]
        id = event["session_id"]
        if name == "SessionStart" and event.get("source") not in _SAME_CONVERSATION:
            session = {}
        earlier = session.get("earlier", []) + ([session["id"]] if session.get("id", id) != id else [])
        prompted = session.get("prompted", []) + _marks_in_prompt(context + event.get("prompt", ""))
        compacting = event.get("source") == "compact"
        news = {
            "id": id,
            "transcript": event.get("transcript_path"),
            "cwd": session.get("cwd") or event.get("cwd"),
            "busy": session.get("busy", False) if compacting else name == "UserPromptSubmit",
            "error": str(event.get("error") or "unknown") if name == "StopFailure" else "",
            "earlier": earlier[-_REMEMBERED:],
            "prompted": prompted[-_REMEMBERED:],
        }
        self.write("session", news)

    def handover(self) -> tuple[str, list["Mark"]]:
        """The session that an adapter last registered, and what it had handed over without seeing it arrive."""
        note = self.read("handover")
        return note.get("id", ""), [(id, redelivery) for id, redelivery in note.get("handed", [])]

    def is_open_elsewhere(self, id: str) -> bool:
        return any(note.get("id") == id for note in self.read_others("handover"))

    def record_handover(self, id: str, handed: list["Mark"]) -> None:
        self.write("handover", {"id": id, "handed": handed})

    def edits_reported_at(self) -> float:
        """When an adapter last reported an edit. The next one goes on from there."""
        return float(self.read("edits").get("at", 0))

    def record_edits_reported(self, moment: float) -> None:
        self.write("edits", {"at": moment})

    def offer_quiet(self, session_id: str, text: str) -> str:
        """Leaves the text for the session's next prompt. If a prompt took the last one, it gives that instead."""
        with self.claim("quiet"):
            note = self.read("quiet")
            taken: str = note.get("taken", "")
            offer = {"id": session_id, "text": text} if text and not taken else {}
            if offer != note:
                self.write("quiet", offer)
        return taken

    def take_quiet(self, session_id: str) -> str:
        with self.claim("quiet"):
            note = self.read("quiet")
            text: str = note["text"] if note.get("id") == session_id else ""
            if text:
                self.write("quiet", {"taken": text})
        return text


def _marks_in_prompt(prompt: str) -> list["Mark"]:
    if "</transit>" not in prompt:
        return []
    # The user waits for the hook on every prompt, and few prompts hold an envelope.
    from adapters.harnesses.relaying.relay import marks_in

    return list(marks_in(prompt))


def note_hook_event(folder: DataFolder) -> None:
    """Notes the session's id and state for the adapter, and adds the quiet messages to a prompt.

    Claude Code waits for this, so events stay in order.
    """
    notes = Notes(folder, ClaudeProcess.above().pid)
    event = json.load(sys.stdin.buffer)
    name = event["hook_event_name"]
    context = notes.take_quiet(event["session_id"]) if name == "UserPromptSubmit" else ""
    if context:
        print(json.dumps({"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}}), flush=True)
    notes.record_hook(event, context)
    if name == "SessionStart":
        notes.sweep()
