"""The tmux line in a pane of Herdr's, for a harness that must not be typed a message's body."""

import contextlib
import time
from typing import NamedTuple

import psutil

from mesh.client.processes import is_transit_mcp
from mesh.client.system import started_at
from mesh.daemon.panes.matching import TrackedPane
from mesh.daemon.sessions.processes import KnownHarnesses
from mesh.protocol.adapters.fallback import Fallback, NotInjected
from mesh.protocol.adapters.line import LINE, Sight

_START_UP_SECONDS = 20
_SIGHTS = {"agent_busy": Sight.WORKING, "agent_blocked": Sight.DIALOG, "draft_busy": Sight.DRAFT}


class FallbackLinePane:
    def __init__(self, fallback: Fallback, tracked: TrackedPane) -> None:
        self.multiplexer = fallback.name
        self._fallback = fallback
        self._tracked = tracked

    @property
    def id(self) -> str:
        return self._tracked.pane.pane_id

    async def look(self) -> Sight:
        try:
            await self._fallback.check_ready(self._tracked.pane)
        except NotInjected as refusal:
            return _SIGHTS.get(refusal.code, Sight.NO_ANSWER)
        return Sight.EMPTY_PROMPT

    async def type_line(self) -> bool:
        try:
            await self._fallback.inject(await self._fallback.check_ready(self._tracked.pane), LINE)
        except NotInjected as refusal:
            return refusal.was_typed
        return True


class Survey(NamedTuple):
    tool_server_pid: int | None = None
    is_starting: bool = False  # Its harness is so young that it may yet start `transit mcp`.


def survey(shell_pid: int, harnesses: KnownHarnesses) -> Survey:
    """Looks for `transit mcp` in a pane. One that has lost its daemon, or is of 0.1.0, has not made itself known."""
    with contextlib.suppress(psutil.Error):
        shell = psutil.Process(shell_pid)
        processes = [shell, *shell.children(recursive=True)]
        if server := next(filter(is_transit_mcp, processes), None):
            return Survey(server.pid)
        starts = [started_at(process) for process in processes if harnesses.recognise(process)]
        return Survey(is_starting=bool(starts) and time.time() - min(starts) < _START_UP_SECONDS)
    return Survey()
