"""A hook's short connection to the daemon, for a session that has no adapter beside it."""

import contextlib
import time
from collections.abc import Callable, Iterable
from typing import Any

from adapters.harnesses.relaying.identity import identity_of
from adapters.harnesses.relaying.link import NO_ATTENTION, Attention, Link, wait
from adapters.harnesses.relaying.notes import SessionNotes
from adapters.harnesses.relaying.process import HarnessProcess
from adapters.harnesses.relaying.relay import Mark
from mesh.client.folder import DataFolder

TIMEOUT_SECONDS = 5.0  # The harness waits for the hook, and so does its user.


class Visit:
    """Registers the session as one that pulls, which it stays for as long as its process lives.

    `handed` is what a hook has given the harness, and no hook has seen arrive yet.
    """

    def __init__(self, folder: DataFolder, process: HarnessProcess, notes: SessionNotes, session: dict[str, Any]):
        self._notes = notes
        self._registered_id, handed = notes.handover()
        self.handed: list[Mark] = handed
        identity = identity_of(session, process, notes, self._registered_id)
        if self._registered_id not in ("", identity.session_id):
            # Nobody else would end the session that the process had open before.
            identity = identity._replace(replaces=self._registered_id)
        self.link = Link(folder.agent_socket, identity, log=lambda text: None, keeps_quiet=True, pulls=True)

    def report(self, busy: bool, attention: Attention = NO_ATTENTION, edits: Iterable[str] = ()) -> None:
        self.link.report(busy, attention=attention)
        self.link.report_edits(edits)
        self._await_registration()

    def set_pulls(self, pulls: bool) -> None:
        """While it does not pull, the link gets the session's deliveries."""
        self.link.register_again(pulls)
        self._await_registration()

    def exchange_until(self, done: Callable[[], object], seconds: float) -> bool:
        """Gives up at once if the daemon is away."""
        deadline = time.monotonic() + seconds
        while True:
            self.link.exchange()
            if done():
                return True
            if self.link.fileno() < 0 or time.monotonic() > deadline:
                return False
            wait([self.link], eager=True)

    def close(self) -> None:
        self.link.close()
        if self.link.was_registered:
            with contextlib.suppress(OSError):
                self._notes.record_handover(self.link.identity.session_id, self.handed)

    def _await_registration(self) -> None:
        self.exchange_until(lambda: self.link.registered, TIMEOUT_SECONDS)
