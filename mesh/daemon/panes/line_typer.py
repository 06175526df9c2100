"""Wakes one session with the tmux line, in a pane of tmux or of Herdr."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from mesh.daemon.panes.unread import Unread, UnreadMail
from mesh.daemon.sessions.model import LocalAgent, Session
from mesh.daemon.sessions.registry import Registry
from mesh.protocol.adapters.line import LinePane, Sight
from mesh.protocol.presence import BLOCKED
from mesh.runtime.tasks import Tasks

_LOOK_SECONDS = 2
_STALE_STATUS_SECONDS = 5
_UNANSWERED_SECONDS = 30
_OBSTACLES = {
    Sight.DIALOG: "shows a dialog; answer that",
    Sight.DRAFT: "shows unsent text in its prompt; send or clear that",
    Sight.NO_PROMPT: "shows no prompt that Transit recognises; close whatever covers it",
    Sight.COPY_MODE: "is in copy-mode or another mode of tmux; leave that",
    Sight.INPUT_OFF: "has its input turned off; turn it on with `tmux select-pane -e`",
    Sight.SYNCHRONIZED: "has synchronize-panes on; turn that off",
    Sight.NOT_IN_FRONT: "does not have the harness in front; bring it back with `fg`",
    Sight.NO_ANSWER: "does not react; look at it",
}


class LineTyper:
    """Serves a session for as long as that plays the same agent and has no adapter.

    With `reads_status`, nothing else reports what the session is doing, so that is taken from the screen.
    """

    def __init__(
        self,
        session: Session,
        pane: LinePane,
        registry: Registry,
        mail: UnreadMail,
        has_tools: Callable[[], bool],
        reads_status: bool = False,
    ) -> None:
        assert session.agent
        self._session = session
        self._agent: LocalAgent = session.agent
        self._pane = pane
        self._registry = registry
        self._mail = mail
        self._has_tools = has_tools
        self._reads_status = reads_status
        self._sight: Sight | None = None
        self._same_since = time.monotonic()  # The sight has not changed since, and nothing was typed.
        self._mail_changed = asyncio.Event()
        self._tasks = Tasks()
        self._tasks.keep_running(mail.watch, self._agent, self._mail_changed.set)
        self._tasks.keep_running(self._run)
        registry.set_line(session, pane.multiplexer)

    def serves(self, session: Session | None) -> bool:
        return session is self._session and self._agent.session is session and not self._agent.adapter

    def stop(self) -> None:
        self._tasks.cancel()
        self._registry.set_line(self._session, "")

    def problem(self) -> str | None:
        """Gives a sentence for `doctor`, if mail waits and no line can be typed for it."""
        if not self.serves(self._session):
            return None
        unread = self._mail.of(self._agent)
        place = f"{self._pane.multiplexer} pane {self._pane.id}"
        if unread.is_line_due and self._sight in _OBSTACLES:
            return f"Mail for {self._agent.name} waits, because its {place} {_OBSTACLES[self._sight]}."
        if unread.has_news and unread.is_outstanding and self._has_idled_for(_UNANSWERED_SECONDS):
            return (
                f"{self._agent.name} was told of its mail in {place}, and is not told again until it has read its "
                "inbox; ask it there to call read_inbox."
            )
        return None

    async def _run(self) -> None:
        while True:
            if self.serves(self._session):
                await self._look_and_type(self._mail.of(self._agent))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._mail_changed.wait(), _LOOK_SECONDS)
            self._mail_changed.clear()

    async def _look_and_type(self, unread: Unread) -> None:
        sight = await self._pane.look()
        if sight is not self._sight:
            self._same_since = time.monotonic()
        self._sight = sight
        self._follow_status(sight)
        is_due = unread.is_line_due and sight in (Sight.EMPTY_PROMPT, Sight.LINE_IN_PROMPT)
        # A harness that is slow to read a paste takes the Enter for part of it.
        is_stuck = unread.is_outstanding and sight is Sight.LINE_IN_PROMPT and self._has_idled_for(_LOOK_SECONDS)
        if (is_due or is_stuck) and self._session.status == "idle" and self._has_tools():
            reads_before = unread.reads_done
            if await self._pane.type_line() and unread.reads_done == reads_before:
                self._mail.note_line(unread)
            self._same_since = time.monotonic()

    def _follow_status(self, sight: Sight) -> None:
        session = self._session
        if self._reads_status:
            status = "busy" if sight in (Sight.WORKING, Sight.DIALOG) else "idle"
            self._registry.report(session, status, attention=BLOCKED if sight is Sight.DIALOG else None)
            return
        is_old = time.time() - self._agent.since > _STALE_STATUS_SECONDS
        if session.status != "idle" and is_old and self._has_idled_for(_STALE_STATUS_SECONDS):
            self._registry.report(session, "idle")  # No hook runs when a person interrupts a turn.

    def _has_idled_for(self, seconds: float) -> bool:
        is_at_prompt = self._sight in (Sight.EMPTY_PROMPT, Sight.LINE_IN_PROMPT)
        return is_at_prompt and time.monotonic() - self._same_since >= seconds
