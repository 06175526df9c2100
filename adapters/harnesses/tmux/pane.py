"""Types the line into a pane of the user's own tmux. Keys can answer a dialog, so any doubt means typing nothing."""

import asyncio
import contextlib
import os
import re
import secrets
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import psutil

from adapters.harnesses import HARNESSES
from adapters.harnesses.prompts import sight_on
from mesh.client.processes import executable
from mesh.client.system import foreground_group
from mesh.protocol.adapters.line import LINE, NoPane, Sight
from mesh.runtime.tmux import TmuxError, run_tmux

_TIMEOUT_SECONDS = 5
_STEADY_SECONDS = 0.3  # Between two steps of a turn, a screen may look idle for a moment.
_PASTE_SECONDS = 0.5  # A harness takes an Enter that follows a paste sooner than this for part of it.
_ECHO_SECONDS = 5
_SERVER = re.compile(r"(?P<socket>/.*),(?P<pid>\d{1,10}),-?\d+")
_PANE_ID = re.compile(r"%\d{1,10}")
_MODES = {
    "#{pane_in_mode}": Sight.COPY_MODE,
    "#{pane_input_off}": Sight.INPUT_OFF,
    "#{pane_synchronized}": Sight.SYNCHRONIZED,
}
_IS_IN_NO_MODE = f"#{{==:{''.join(_MODES)},{'0' * len(_MODES)}}}"


async def find_pane(variables: Mapping[str, str], harness: str, pids: Sequence[int]) -> "Pane":
    server = _SERVER.fullmatch(variables.get("TMUX", ""))
    id = variables.get("TMUX_PANE", "")
    if not server or not _PANE_ID.fullmatch(id):
        raise NoPane("it does not run in tmux; start it there.")
    if harness not in HARNESSES or not HARNESSES[harness].prompt.working:
        known = ", ".join(spec.name for spec in HARNESSES.values() if spec.prompt.working)
        raise NoPane(f"Transit does not know its harness's prompt; use one of {known}.")
    # Variables are inherited, so these may be those of a pane from which some other program was started.
    if int(server["pid"]) in pids:
        tmux = [_program_of(int(server["pid"])), "-u", "-S", server["socket"]]
        pid = (await run_tmux([*tmux, "display-message", "-p", "-t", id, "#{pane_pid}"], _TIMEOUT_SECONDS)).strip()
        if pid.isdigit() and int(pid) in pids:
            return Pane(tmux, id, int(pid), harness, pids[0])
    raise NoPane(f"it does not run in the tmux pane {id} that TMUX_PANE names; start it from a pane's shell.")


class _View(NamedTuple):
    sight: Sight
    screen: str = ""


class Pane:
    multiplexer = "tmux"

    def __init__(self, tmux: list[str], id: str, pid: int, harness: str, harness_pid: int) -> None:
        self.id = id
        self.pid = pid
        self._tmux = tmux
        self._harness = harness
        self._harness_pid = harness_pid
        self._frozen_screen: str | None = None  # A paste did not change it, and may still be waiting to be read.

    async def look(self) -> Sight:
        return (await self._view()).sight

    async def type_line(self) -> bool:
        await asyncio.sleep(_STEADY_SECONDS)
        view = await self._view()
        if view.sight is Sight.EMPTY_PROMPT:
            view = await self._paste(view)
        return view.sight is Sight.LINE_IN_PROMPT and await self._unless_in_a_mode(f"send-keys -t {self.id} Enter")

    async def _paste(self, before: _View) -> _View:
        """Gives what the pane shows once the harness has had time to take in the line."""
        buffer = f"transit-{secrets.token_hex(8)}"
        commands = f"set-buffer -b {buffer} '{LINE}' ; paste-buffer -p -d -b {buffer} -t {self.id}"
        if not await self._unless_in_a_mode(commands):
            return before
        self._frozen_screen = before.screen
        deadline = time.monotonic() + _ECHO_SECONDS
        while await self.look() in (Sight.NO_ANSWER, Sight.EMPTY_PROMPT) and time.monotonic() < deadline:
            await asyncio.sleep(_STEADY_SECONDS)
        await asyncio.sleep(_PASTE_SECONDS)
        return await self._view()

    async def _view(self) -> _View:
        asked = ",".join(["#{pane_pid}", "#{cursor_y}", *_MODES])
        try:
            output = await self._run(
                *("display-message", "-p", "-t", self.id, asked, ";"), *("capture-pane", "-p", "-e", "-t", self.id)
            )
            facts, _, screen = output.partition("\n")
            pid, cursor_row, *modes = map(int, facts.split(","))
        except (TmuxError, ValueError):
            return _View(Sight.NO_ANSWER)
        if pid != self.pid or not self._is_in_front():
            return _View(Sight.NOT_IN_FRONT)
        if screen == self._frozen_screen:
            return _View(Sight.NO_ANSWER)
        self._frozen_screen = None
        sight = sight_on(screen, cursor_row, self._harness)
        if any(modes) and sight not in (Sight.WORKING, Sight.DIALOG):
            sight = next(mode for mode, is_on in zip(_MODES.values(), modes, strict=True) if is_on)
        return _View(sight, screen)

    def _is_in_front(self) -> bool:
        """A harness that is suspended leaves its prompt on the screen, while a shell reads the keys."""
        with contextlib.suppress(psutil.Error, OSError):
            is_stopped = psutil.Process(self._harness_pid).status() == psutil.STATUS_STOPPED
            return not is_stopped and os.getpgid(self._harness_pid) == foreground_group(self.pid)
        return False

    async def _unless_in_a_mode(self, commands: str) -> bool:
        """Has tmux itself check the modes, so that none can begin between the check and the commands."""
        with contextlib.suppress(TmuxError):
            saying_so = f"{commands} ; display-message -p done"
            return "done" in await self._run("if-shell", "-F", "-t", self.id, _IS_IN_NO_MODE, saying_so)
        return False

    async def _run(self, *arguments: str) -> str:
        return await run_tmux([*self._tmux, *arguments], _TIMEOUT_SECONDS)


def _program_of(server_pid: int) -> str:
    """Prefers the server's own executable, since the daemon's PATH may have no tmux, or one of another version."""
    with contextlib.suppress(psutil.Error):
        path = executable(psutil.Process(server_pid))
        if os.path.basename(path).startswith("tmux") and os.access(path, os.X_OK):  # noqa: PTH119
            return path
    return "tmux"
