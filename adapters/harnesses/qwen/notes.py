"""What Qwen Code's hooks note for the adapter."""

from pathlib import Path
from typing import Any

from adapters.harnesses.qwen.activity import Activity
from adapters.harnesses.relaying.notes import SessionNotes
from mesh.client.folder import DataFolder
from mesh.protocol import limits

SOCKET_VARIABLE = "QWEN_CODE_MESSAGING_SOCKET"

# Qwen Code waits for these. Another hook may run so late that a clear has come between.
_NAMING_THE_SESSION = ("SessionStart", "UserPromptSubmit")


class Notes(SessionNotes):
    """Its note on the session also has the `steps` of its activity, and `is_unsaved` if it has no chat file."""

    def __init__(self, folder: DataFolder, pid: int) -> None:
        super().__init__(folder, "qwen", pid)

    def record_hook(self, event: dict[str, Any]) -> dict[str, Any]:
        """Gives the note as it then is."""
        name = event["hook_event_name"]
        session = self.session()
        if name in _NAMING_THE_SESSION or not session:
            session = self.session_after(event)
        activity = Activity(session.get("steps", {}))
        activity.note_event(event)
        session["steps"] = activity.steps
        if name == "Stop":
            session["is_unsaved"] = not Path(event.get("transcript_path") or "").is_file()
        self.record_session(session)
        return session

    def record_edit(self, path: str) -> None:
        with self.claim("edits"):
            paths = [*self.read("edits").get("paths", []), path]
            self.write("edits", {"paths": paths[-limits.EDITS_PER_AGENT :]})

    def take_edits(self) -> list[str]:
        if not self.read("edits"):
            return []
        with self.claim("edits"):
            paths: list[str] = self.read("edits")["paths"]
            self.write("edits", {})
        return paths
