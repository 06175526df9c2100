"""An adapter that stays beside one process of a harness, whose hooks note which session that has open."""

import contextlib
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

from adapters.harnesses.relaying.identity import identity_of, without_pid
from adapters.harnesses.relaying.link import Link, wait
from adapters.harnesses.relaying.notes import SessionNotes
from adapters.harnesses.relaying.process import HarnessProcess
from adapters.harnesses.relaying.relay import Record, Relay, Route
from adapters.harnesses.relaying.routes import NextPrompt
from adapters.harnesses.relaying.tool_server import ToolServer
from mesh.client.folder import DataFolder

_PARTING_SECONDS = 1.0  # Claude Code kills a hook 1.5 s after asking it to end.


class GrowingRecord(Record, Protocol):
    def read_on(self) -> None: ...


TranscriptT = TypeVar("TranscriptT", bound=GrowingRecord)


class ResidentAdapter(ABC, Generic[TranscriptT]):
    """Follows one process from session to session, and relays messages to the current one by `route`."""

    escaped_in_context = ""  # The harness escapes these characters in what a hook adds to a prompt.

    def __init__(
        self, folder: DataFolder, process: HarnessProcess, notes: SessionNotes, route: Route, log: Callable[[str], None]
    ) -> None:
        self._folder = folder
        self._process = process
        self._notes = notes
        self._route = route
        self._log = log
        self._handover = notes.handover()
        self._registered_id, handed = self._handover
        self._tools = ToolServer(folder, process.pid)
        self._next_prompt = NextPrompt(notes, self._session_id, self.escaped_in_context)
        self._relay = Relay(route, self._tools.is_up, handed, quiet_route=self._next_prompt)
        self._transcript = self._new_transcript()
        self.link = self._link_for(self._session())

    def run(self, ended: threading.Event, done: Callable[[], object] = lambda: False) -> None:
        """Relays until the harness ends, `ended` is set, or `done` says that this adapter has done its part."""
        while self._process.is_running() and not ended.is_set():
            self._step()
            if done():
                return
            wait([self.link], eager=self.link.has_waking and not self._transcript.busy)
        self._part()

    @abstractmethod
    def _session(self) -> dict[str, Any]:
        """Gives the hooks' note on the current session."""

    @abstractmethod
    def _new_transcript(self) -> TranscriptT: ...

    @abstractmethod
    def _look(self, session: dict[str, Any]) -> None:
        """Reads on in the transcript, and reports what the session is doing and what it has edited."""

    def _part(self) -> None:
        """Waits a moment for the last proof, because a transcript is written in batches."""
        deadline = time.monotonic() + _PARTING_SECONDS
        while True:
            may_write_more = self._process.is_running() and time.monotonic() < deadline
            self._acknowledge()
            if not (may_write_more and self._relay.awaits_proof(self.link)):
                return
            wait([], eager=True)

    def _acknowledge(self) -> None:
        self._transcript.read_on()
        self._relay.acknowledge(self.link, self._transcript)

    def _step(self) -> None:
        session = self._session()
        if session["id"] != self._session_id():
            if self._session_id() in session.get("earlier", []):
                self.link.close()
            else:
                self._leave_conversation()
            self.link = self._link_for(session)
        self._look(session)
        self.link.exchange()
        if self.link.was_registered:  # The daemon may have answered and gone within one exchange.
            self._registered_id = self.link.identity.session_id
        if self.link.registered:
            self._relay.step(self.link, self._transcript)
            self._leave_handover()

    def _session_id(self) -> str:
        return without_pid(self.link.identity.session_id)

    def _leave_conversation(self) -> None:
        """The user has resumed another conversation or forked this one, so the process plays another agent."""
        self._acknowledge()
        self.link.unregister()
        self._relay = Relay(self._route, self._tools.is_up, quiet_route=self._next_prompt)
        self._transcript = self._new_transcript()

    def _link_for(self, session: dict[str, Any]) -> Link:
        identity = identity_of(session, self._process, self._notes, self._registered_id)
        return Link(self._folder.agent_socket, identity, self._log, keeps_quiet=True)

    def _leave_handover(self) -> None:
        handover = (self._registered_id, list(self._relay.handed))
        if handover != self._handover:
            self._handover = handover
            with contextlib.suppress(OSError):
                self._notes.record_handover(*handover)
