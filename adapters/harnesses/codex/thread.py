"""One loaded Codex thread, which is an agent while a window shows it."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from adapters.harnesses.codex.origin import Origin
from adapters.harnesses.codex.process import CodexProcess, Window
from adapters.harnesses.codex.rollout import Rollout
from adapters.harnesses.codex.route import CodexQueue
from adapters.harnesses.relaying.link import Identity, Link, complain
from adapters.harnesses.relaying.relay import Relay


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
        self._relay = Relay(CodexQueue(codex, home, id, self.rollout), may_push)

    @property
    def cwd(self) -> str:
        return self.origin.cwd if self.origin else ""

    def join(self, window: Window | None, replaces: str = "") -> None:
        self.window = window
        identity = Identity("codex", self.id, self._pid, self.cwd, window.name if window else "", replaces)
        self.link = Link(self._socket, identity, complain)

    def rest(self) -> Link | None:
        """Stops being an agent, and gives the link for the caller to end."""
        link, self.link, self.window, self.prompts_at_rest = self.link, None, None, self.rollout.prompts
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
        if self.link:
            self.link.report(self.rollout.busy)
            self._relay.step(self.link, self.rollout)
