"""The hook that Gemini CLI runs on each event that Transit follows. It waits for each, so they come in order."""

import json
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from adapters.harnesses.gemini import SPEC
from adapters.harnesses.gemini.mail import Mail
from adapters.harnesses.gemini.transcript import Transcript
from adapters.harnesses.relaying.link import NO_ATTENTION, Attention, blocked_by
from adapters.harnesses.relaying.notes import SessionNotes, add_to_prompt
from adapters.harnesses.relaying.process import HarnessProcess
from adapters.harnesses.relaying.routes import MEANWHILE
from adapters.harnesses.relaying.visit import Visit
from mesh.client.folder import DataFolder
from mesh.protocol.presence import FAILED

_EDITING_TOOLS = ("write_file", "replace")
_TOOLS_BY_DIALOG = {"exec": "run_shell_command", "edit": "edit", "ask_user": "ask_user"}


def answer_hook_event(folder: DataFolder) -> None:
    gemini = HarnessProcess.nearest(SPEC)
    notes = SessionNotes(folder, SPEC.name, gemini.pid)
    event = json.load(sys.stdin.buffer)
    with notes.claim("hook"):  # Tools that run side by side have their hooks run so too.
        if event["hook_event_name"] == "SessionStart":
            notes.forget_before(gemini.started)
            notes.sweep()
        session = notes.session_after(event)
        notes.record_session(session)
        with closing(Visit(folder, gemini, notes, session)) as visit:
            transcript = Transcript(Path(session["transcript"] or ""))
            _answer(event, visit, Mail(folder, visit, transcript), transcript)


def _answer(event: dict[str, Any], visit: Visit, mail: Mail, transcript: Transcript) -> None:
    match event["hook_event_name"]:
        case "SessionStart":
            visit.report(busy=False)
            if event.get("source") == "resume":
                mail.acknowledge()
        case "BeforeAgent":
            visit.report(busy=True)
            if not event.get("prompt", "").startswith(MEANWHILE):
                visit.handed = []  # What an earlier turn did not show, it never will.
                if context := mail.take_quiet():
                    add_to_prompt("BeforeAgent", context)
        case "Notification" if event.get("notification_type") == "ToolPermission":
            visit.report(busy=True, attention=_dialog(event.get("details") or {}))
        case "AfterTool":
            visit.report(busy=True, edits=_edits(event))
            if visit.handed:
                mail.acknowledge()
        case "AfterAgent":
            _end_turn(visit, mail, transcript.error())


def _end_turn(visit: Visit, mail: Mail, error: str) -> None:
    visit.report(busy=True)
    if error:
        mail.acknowledge()  # More mail would only fail in the same way.
    elif message := mail.take():
        # Gemini CLI goes on with the reason for a denial as its next prompt.
        print(json.dumps({"decision": "deny", "reason": message, "systemMessage": "Transit has mail."}), flush=True)
        return
    visit.report(busy=False, attention=Attention(FAILED, error) if error else NO_ATTENTION)


def _dialog(details: dict[str, Any]) -> Attention:
    """Its title and its other details may quote a command."""
    return blocked_by("permission prompt", details.get("toolName") or _TOOLS_BY_DIALOG.get(details.get("type", ""), ""))


def _edits(event: dict[str, Any]) -> list[str]:
    match event:
        case {"tool_response": {"error": dict()}}:
            pass
        case {"tool_name": tool, "tool_input": {"file_path": str(path)}} if tool in _EDITING_TOOLS:
            return [str(Path(event["cwd"], path))]
    return []
