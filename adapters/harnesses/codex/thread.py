"""One loaded Codex thread, which is an agent while a window shows it."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from adapters.harnesses.codex.control import Control
from adapters.harnesses.codex.interrupting import start_queue
from adapters.harnesses.codex.origin import Origin
from adapters.harnesses.codex.process import CodexProcess, Window
from adapters.harnesses.codex.rollout import Rollout
from adapters.harnesses.codex.route import CodexHistory, CodexQueue
from adapters.harnesses.relaying.link import NO_ATTENTION, Attention, Identity, Link, blocked_by, complain
from adapters.harnesses.relaying.relay import Relay
from mesh.protocol.presence import FAILED

_ASK_SECONDS = 0.5
_START_AGAIN_SECONDS = 5
_DIALOGS = {"waitingOnApproval": "approval", "waitingOnUserInput": "question"}


class Thread:
    def __init__(self, codex: CodexProcess, home: Path, id: str, socket: Path, may_push: Callable[[], bool]) -> None:
        self.id, self.home, self.noticed = id, home, time.time()
        self.rollout = Rollout(home, id, codex.started)
        self.origin: Origin | None = None
        self.claim: BinaryIO | None = None  # held by the one adapter that speaks for the thread
        self.window: Window | None = None
        self.link: Link | None = None
        self.prompts_at_rest = 0
        self._pid, self._socket = codex.pid, socket
        self._is_shared = codex.is_server
        self._control = Control(home)
        self._dialog = ""
        self._next_ask = 0.0
        self._start_queue_at: float | None = None  # while the queue is paused from before this window
        history = CodexHistory(home, id, self.rollout, may_push) if self._is_shared else None
        self._relay = Relay(CodexQueue(codex, home, id, self.rollout), may_push, quiet_route=history)

    @property
    def cwd(self) -> str:
        return self.origin.cwd if self.origin else ""

    def join(self, window: Window | None, replaces: str = "") -> None:
        self.window = window
        self._start_queue_at = 0.0 if self._is_shared and self.rollout.was_interrupted else None
        identity = Identity("codex", self.id, self._pid, self.cwd, window.name if window else "", replaces)
        self.link = Link(self._socket, identity, complain, keeps_quiet=self._is_shared)

    def rest(self) -> Link | None:
        """Stops being an agent, and gives the link for the caller to end."""
        link, self.link, self.window, self.prompts_at_rest = self.link, None, None, self.rollout.prompts
        self._control.close()
        if link:
            self.rollout.catch_up()
            self._relay.acknowledge(link, self.rollout)
        return link

    def step(self) -> None:
        if self.link:
            self.link.exchange()
            if self.link.outstanding:
                # The queue first: an item leaves it for the rollout, and must not slip between the two readings.
                self.rollout.read_queue()
        self.rollout.catch_up()
        self.report_edits_of(self)
        if self.link:
            self.link.report(self.rollout.busy, attention=self._attention())
            self._relay.step(self.link, self.rollout)
            self._end_earlier_pause(self.link)

    def _end_earlier_pause(self, link: Link) -> None:
        """Nobody at this window has interrupted the thread, so its mail should not wait for a person."""
        if self.rollout.busy or not self.rollout.was_interrupted:
            self._start_queue_at = None
        is_due = self._start_queue_at is not None and time.monotonic() >= self._start_queue_at
        if is_due and link.has_waking and self.rollout.queued:
            start_queue(self.id, self.home)
            self._start_queue_at = time.monotonic() + _START_AGAIN_SECONDS

    def report_edits_of(self, editor: "Thread") -> None:
        """`editor` is this thread, or one of its subagents."""
        paths = editor.rollout.take_edits()
        if self.link:
            self.link.report_edits(paths)

    def _attention(self) -> Attention:
        if not self.rollout.busy:
            self._control.close()
            self._dialog = ""
            return Attention(FAILED, self.rollout.error) if self.rollout.error else NO_ATTENTION
        if self._is_shared and time.monotonic() >= self._next_ask:  # The rollout has no row for a dialog.
            flags = (self._control.read_thread(self.id).get("status") or {}).get("activeFlags") or ()
            self._dialog = next((_DIALOGS[flag] for flag in flags if flag in _DIALOGS), "")
            self._next_ask = time.monotonic() + _ASK_SECONDS
        return blocked_by(self._dialog, self.rollout.last_tool) if self._dialog else NO_ATTENTION
