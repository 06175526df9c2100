"""This host's agents and the sessions that play them."""

import os
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from mesh.daemon.delivery.queue import DeliveryQueue
from mesh.daemon.sessions.processes import Process
from mesh.protocol import limits
from mesh.protocol.presence import BLOCKED
from mesh.protocol.sockets import wire


class Checkout(NamedTuple):
    """The name of a repository's main folder, and the branch of one of its worktrees. Both are empty outside git."""

    repo: str = ""
    branch: str = ""


class Worktree(NamedTuple):
    main: str  # the repository's main folder
    path: str
    branch: str
    is_new: bool
    has_new_branch: bool


@dataclass(eq=False, slots=True)
class Start:
    """One start of an agent by this host's daemon. It is stored as JSON, so a new field needs a default."""

    id: str  # of the hub's call, and of the window
    name: str  # the window's TRANSIT_AGENT_NAME
    harness: str
    starter_id: str
    folder: str
    new_worktree: Worktree | None = None
    process: Process | None = None  # the window's program, once it is known
    is_open: bool = True  # until that program ends
    is_pending: bool = True  # until the call has its answer
    has_registered: bool = False
    was_stopped: bool = False


@dataclass(eq=False, slots=True)
class LocalAgent:
    """An agent of this host. It keeps its id, its name and its mail while sessions come and go."""

    id: str
    name: str
    named_by: str = ""
    harness: str = ""
    cwd: str = ""  # where it last worked
    named_at: float = 0  # the stamp of its last change of name
    changed_at: float = 0  # the stamp of its last change of any kind that the hub is told of
    session_id: str = ""  # of the session that played it last; empty if it last pulled
    asked_name: str = ""  # what that session registered with
    session: "Session | None" = None  # the live one
    pulled_at: float | None = None  # its last call, if it is known by TRANSIT_AGENT_NAME alone
    pulled_in: str = ""  # the folder of that call
    queue: DeliveryQueue | None = None
    start: Start | None = None  # It stays until a session from outside its window plays the agent.
    checkout: Checkout = field(default_factory=Checkout)
    since: float = 0  # when its status or attention last changed; 0 if that was before this daemon started
    attention_since: float = 0
    noted_status: str = "offline"  # These two are as `note_changes` last saw them.
    noted_attention: str = ""

    @property
    def is_started(self) -> bool:
        """Says whether it has an open window of Transit's, which makes it live even without a session."""
        return bool(self.start and self.start.is_open)

    @property
    def status(self) -> str:
        if self.session:
            return self.session.status
        if self.is_started:
            return "busy"
        pulling = self.pulled_at is not None and time.monotonic() - self.pulled_at < limits.PULLER_OFFLINE_SECONDS
        return "idle" if pulling else "offline"

    @property
    def attention(self) -> str:
        if self.session:
            return self.session.attention
        return BLOCKED if self.is_started else ""

    @property
    def detail(self) -> str:
        if self.session:
            return self.session.detail
        return "start-up" if self.is_started else ""

    @property
    def push(self) -> bool:
        return bool(self.woken_by)

    @property
    def woken_by(self) -> str | None:
        """Names its adapter, or else the multiplexer through which it gets the tmux line."""
        return self.adapter or (self.session and self.session.line) or None

    @property
    def folder(self) -> str:
        """Gives the folder of whoever is calling as this agent. Several processes may pull under one name."""
        return self.cwd if self.session else self.pulled_in

    @property
    def process(self) -> Process | None:
        return self.session.process if self.session else None

    @property
    def adapter(self) -> str | None:
        return self.queue.adapter.harness if self.queue and self.queue.adapter else None

    @property
    def generation(self) -> int:
        return self.queue.generation if self.queue else 0

    def note_changes(self) -> None:
        """Moves `since` and `attention_since` on, if what they speak of has changed."""
        now = time.time()
        if self.attention != self.noted_attention:
            self.attention_since = now
        if (self.status, self.attention) != (self.noted_status, self.noted_attention):
            self.since = now
        self.noted_status = self.status
        self.noted_attention = self.attention

    def roster_entry(self, seconds_ahead_of_hub: float = 0) -> wire.RosterEntry:
        return wire.RosterEntry(
            name=self.name,
            agent_id=self.id,
            named_by=self.named_by,
            kind=self.harness,
            cwd=self.cwd,
            title=self.session.title if self.session else "",
            pane_id=self.session.pane_id if self.session else "",
            status=self.status,
            push=self.push,
            by_line=self.push and not self.adapter,
            generation=self.generation,
            keeps_quiet=bool(self.queue and self.queue.keeps_quiet),
            attention=self.attention or None,
            detail=self.detail or None,
            repo=self.checkout.repo or None,
            branch=self.checkout.branch or None,
            started=self.is_started,
            since=self.since - seconds_ahead_of_hub,
            attention_since=self.attention_since - seconds_ahead_of_hub,
        )


@dataclass(eq=False, slots=True)
class Session:
    """One conversation in a harness. While it is live it plays an agent, and it can be resumed later."""

    harness: str
    id: str
    agent: LocalAgent | None = None
    asked_name: str = ""
    seen_at: float = 0  # when it last began or ended, in Unix time
    process: Process | None = None  # while it is live
    last_process: Process | None = None
    status: str = "idle"
    attention: str = ""
    detail: str = ""
    title: str = ""
    pane_id: str = ""
    line: str = ""  # the multiplexer through which it gets the tmux line
    pulls: bool = False  # It has registered with the feature `pulls`.
    announced_calls: list[tuple[float, str, dict[str, object]]] = field(default_factory=list)

    @property
    def is_live(self) -> bool:
        return bool(self.agent and self.agent.session is self)


def is_same_folder(one: str, other: str) -> bool:
    return bool(one and other) and os.path.realpath(one) == os.path.realpath(other)
