"""What Claude Code's hooks note for the adapter."""

import json
import sys
from typing import TYPE_CHECKING, Any

from adapters.harnesses.claude.process import ClaudeProcess
from adapters.harnesses.relaying.notes import REMEMBERED, SessionNotes, add_to_prompt
from mesh.client.folder import DataFolder

if TYPE_CHECKING:
    from adapters.harnesses.relaying.relay import Mark


class Notes(SessionNotes):
    """Its note on the session also has `busy`, `error` and `prompted`, the marks that prompts have held."""

    def __init__(self, folder: DataFolder, pid: int) -> None:
        super().__init__(folder, "claude", pid)

    def record_hook(self, event: dict[str, Any], context: str = "") -> None:
        """`context` is what the hook adds to the prompt."""
        session = self.session_after(event)
        name = event["hook_event_name"]
        prompted = session.get("prompted", []) + _marks_in_prompt(context + event.get("prompt", ""))
        compacting = event.get("source") == "compact"
        news = {
            "busy": session.get("busy", False) if compacting else name == "UserPromptSubmit",
            "error": str(event.get("error") or "unknown") if name == "StopFailure" else "",
            "prompted": prompted[-REMEMBERED:],
        }
        self.record_session(session | news)

    def edits_reported_at(self) -> float:
        """When an adapter last reported an edit. The next one goes on from there."""
        return float(self.read("edits").get("at", 0))

    def record_edits_reported(self, moment: float) -> None:
        self.write("edits", {"at": moment})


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
        add_to_prompt(name, context)
    notes.record_hook(event, context)
    if name == "SessionStart":
        notes.sweep()
