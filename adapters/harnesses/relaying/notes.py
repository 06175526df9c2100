"""What the hooks and the successive adapters of one harness process leave for each other."""

import json
from typing import TYPE_CHECKING, Any

from adapters.harnesses.relaying.workspace import Workspace
from mesh.client.folder import DataFolder
from mesh.protocol import limits

if TYPE_CHECKING:
    from adapters.harnesses.relaying.relay import Mark

REMEMBERED = 2 * limits.DELIVERY_WINDOW

_SAME_CONVERSATION = ("clear", "compact")


class SessionNotes(Workspace):
    """For a harness whose hooks get Claude Code's kind of event."""

    def __init__(self, folder: DataFolder, harness: str, pid: int) -> None:
        super().__init__(folder, harness, pid)
        self.harness = harness

    def session(self) -> dict[str, Any]:
        """`id`, `transcript`, `cwd`, `earlier` (the ids before a clear), and whatever a harness's hooks add."""
        return self.read("session")

    def session_after(self, event: dict[str, Any]) -> dict[str, Any]:
        """Gives the note as this event leaves it, and writes nothing."""
        session = self.session()
        id = event["session_id"]
        if event["hook_event_name"] == "SessionStart" and event.get("source") not in _SAME_CONVERSATION:
            session = {}
        earlier = session.get("earlier", []) + ([session["id"]] if session.get("id", id) != id else [])
        return session | {
            "id": id,
            "transcript": event.get("transcript_path"),
            "cwd": session.get("cwd") or event.get("cwd"),
            "earlier": earlier[-REMEMBERED:],
        }

    def record_session(self, session: dict[str, Any]) -> None:
        self.write("session", session)

    def handover(self) -> tuple[str, list["Mark"]]:
        """The session that an adapter last registered, and what it had handed over without seeing it arrive."""
        note = self.read("handover")
        return note.get("id", ""), [(id, redelivery) for id, redelivery in note.get("handed", [])]

    def is_open_elsewhere(self, id: str) -> bool:
        return any(note.get("id") == id for note in self.read_others("handover"))

    def record_handover(self, id: str, handed: list["Mark"]) -> None:
        self.write("handover", {"id": id, "handed": handed})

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


def add_to_prompt(event_name: str, context: str) -> None:
    """Prints the answer by which a hook adds this text to the prompt."""
    print(json.dumps({"hookSpecificOutput": {"hookEventName": event_name, "additionalContext": context}}), flush=True)
