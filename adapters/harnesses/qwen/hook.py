"""The hook that Qwen Code runs on each event that Transit follows."""

import json
import sys
from contextlib import closing
from typing import Any

from adapters.harnesses.qwen import SPEC
from adapters.harnesses.qwen.activity import Activity
from adapters.harnesses.qwen.notes import SOCKET_VARIABLE, Notes
from adapters.harnesses.relaying.notes import add_to_prompt
from adapters.harnesses.relaying.process import HarnessProcess
from mesh.client.folder import DataFolder


def note_hook_event(folder: DataFolder) -> None:
    """Notes the session's id, state and edits for the adapter, and adds the quiet messages to a prompt."""
    qwen = HarnessProcess.nearest(SPEC)
    notes = Notes(folder, qwen.pid)
    event = json.load(sys.stdin.buffer)
    name = event["hook_event_name"]
    # The event also comes with each tool's result, but the chat file would not show what is added there.
    if "submitted_prompt" in event and (context := notes.take_quiet(event["session_id"])):
        add_to_prompt(name, context)
    if name == "PostToolUse" and (path := _path_in(event["tool_input"])):
        notes.record_edit(path)
    with notes.claim("hook"):
        if name == "SessionStart":
            notes.forget_before(qwen.started)
            notes.sweep()
        session = notes.record_hook(event)
        if not qwen.socket_in(SOCKET_VARIABLE) and not notes.is_claimed("listener"):
            _report_without_an_adapter(folder, qwen, notes, session)


def _path_in(arguments: dict[str, Any]) -> str:
    return str(arguments.get("file_path") or arguments.get("notebook_path") or "")


def _report_without_an_adapter(folder: DataFolder, qwen: HarnessProcess, notes: Notes, session: dict[str, Any]) -> None:
    """A run of one prompt has no inbox socket. It still gets an address, and reads its inbox itself."""
    from adapters.harnesses.relaying.visit import Visit  # The hooks of a window are spared this.

    activity = Activity(session["steps"])
    with closing(Visit(folder, qwen, notes, session)) as visit:
        visit.report(activity.busy, activity.attention, notes.take_edits())
