"""Keeps the session of one Qwen Code window registered, and relays its messages."""

import contextlib
import time
import uuid
from pathlib import Path
from typing import Any

from adapters.harnesses.qwen import SPEC
from adapters.harnesses.qwen.activity import Activity
from adapters.harnesses.qwen.notes import SOCKET_VARIABLE, Notes
from adapters.harnesses.qwen.transcript import Transcript
from adapters.harnesses.relaying.adapter import ResidentAdapter
from adapters.harnesses.relaying.ending import catch_termination
from adapters.harnesses.relaying.link import complain
from adapters.harnesses.relaying.process import HarnessProcess
from adapters.harnesses.relaying.routes import SocketRoute
from mesh.client.folder import DataFolder

_LOOK_SECONDS = 0.05


def listen(folder: DataFolder) -> None:
    """Many hooks start this. The first stays for as long as Qwen Code does, and the others end at once."""
    qwen = HarnessProcess.nearest(SPEC)
    notes = Notes(folder, qwen.pid)
    if (path := qwen.socket_in(SOCKET_VARIABLE)) and (claim := notes.try_claim("listener")):
        with claim:
            with notes.claim("hook"):
                notes.forget_before(qwen.started)
            while not notes.session():  # The hook that notes it runs beside this one.
                if not qwen.is_running():
                    return
                time.sleep(_LOOK_SECONDS)
            QwenAdapter(folder, qwen, notes, InboxSocket(path), complain).run(catch_termination())


class InboxSocket(SocketRoute):
    token_variable = "QWEN_CODE_MESSAGING_TOKEN"
    escaped = "<"

    def frames(self, auth: dict[str, object], message: dict[str, object]) -> list[dict[str, object]]:
        return [auth | {"msgV": 1}, message | {"msgV": 1, "msgId": str(uuid.uuid4()), "fromName": "Transit"}]


class QwenAdapter(ResidentAdapter[Transcript]):
    escaped_in_context = "<>"
    _notes: Notes

    def _session(self) -> dict[str, Any]:
        # The notes may have gone with the data folder.
        return self._notes.session() or {"id": self._session_id()}

    def _new_transcript(self) -> Transcript:
        return Transcript()

    def _look(self, session: dict[str, Any]) -> None:
        transcript = self._transcript
        if session.get("transcript"):
            transcript.catch_up(Path(session["transcript"]))
        if session.get("is_unsaved"):
            transcript.do_without_proof(self._relay.handed)
        activity = Activity(session.get("steps", {}))
        activity.note("started", transcript.woken_at)
        transcript.busy = activity.busy
        self.link.report(activity.busy, transcript.title, activity.attention)
        with contextlib.suppress(OSError):
            self.link.report_edits(self._notes.take_edits())
