"""The tmux server of one data folder. Each started agent has a session there, with one window."""

import asyncio
import contextlib
import json
import logging
import os
import shutil
import sys
from pathlib import Path

from mesh.client.folder import DataFolder, write_private
from mesh.runtime.processes import user_umask
from mesh.runtime.tmux import TmuxError, run_tmux

logger = logging.getLogger(__name__)

_LAUNCHER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher.py"))]
_IN_OWN_SCOPE = ["systemd-run", "--user", "--scope", "--collect", "--quiet", "--"]
_SIZE = ["-x", "160", "-y", "50"]
_LONGEST_SOCKET_PATH = 100
_TIMEOUT_SECONDS = 15
_NOT_FOR_A_WINDOW = ("TRANSIT_", "HERDR_PANE_ID")
_DEAD_PANE_NOTE = "Pane is dead"


class Tmux:
    """Opens, reads and closes windows by their ids. It never types into one."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder

    def is_installed(self) -> bool:
        return bool(shutil.which("tmux"))

    def command(self, *arguments: str) -> list[str]:
        """Gives a command line, which must run in the data folder: a socket's full path may be too long."""
        socket = self._folder.tmux_socket
        path = str(socket) if len(bytes(socket)) < _LONGEST_SOCKET_PATH else socket.name
        return ["tmux", "-u", "-f", os.devnull, "-S", path, *arguments]

    async def open(self, id: str, command: list[str], folder: str, agent_name: str) -> int:
        """Runs the command in a new window, and gives its pid. The window stays when it ends, to be read."""
        own = {"TRANSIT_DATA_DIR": str(self._folder.root), "TRANSIT_AGENT_NAME": agent_name}
        order = {"command": command, "folder": folder, "environment": _environment() | own, "umask": user_umask()}
        await asyncio.to_thread(write_private, self._order(id), json.dumps(order).encode())
        opening = self.command(
            *("set-option", "-g", "remain-on-exit", "on", ";"),
            # Harnesses want these for Shift+Enter. With -q, a tmux that lacks one goes on.
            *("set-option", "-sq", "extended-keys", "on", ";"),
            *("set-option", "-sq", "extended-keys-format", "csi-u", ";"),
            *("new-session", "-d", "-s", id, *_SIZE, "-P", "-F", "#{pane_pid}", "--", *_LAUNCHER, str(self._order(id))),
        )
        # systemd ends all of a unit's processes when it restarts the unit, so the server must be outside it.
        if "INVOCATION_ID" in os.environ:
            try:
                return await self._open([*_IN_OWN_SCOPE, *opening])
            except TmuxError as error:
                logger.warning("tmux has no scope of its own, so its agents end with this service: %s", error.message)
        return await self._open(opening)

    async def windows(self) -> dict[str, int | None]:
        """Gives the pid in each window, or None where the program has ended."""
        if not self._folder.tmux_socket.exists():
            return {}
        try:
            listing = await self._run(self.command("list-panes", "-a", "-F", "#{pane_dead} #{pane_pid} #S"))
        except TmuxError:
            return {}  # No server runs.
        rows = [line.split(" ", 2) for line in listing.splitlines()]
        return {id: None if is_dead == "1" else int(pid) for is_dead, pid, id in reversed(rows)}

    async def screen(self, id: str, lines_above: int = 0) -> str:
        text = await self._run(self.command("capture-pane", "-p", "-J", "-S", str(-lines_above), "-t", f"={id}:"))
        return "\n".join(line.rstrip() for line in text.splitlines() if not line.startswith(_DEAD_PANE_NOTE)).rstrip()

    async def close(self, id: str) -> None:
        """Closes the window, if it is there. The server ends with its last one."""
        self.withdraw(id)
        with contextlib.suppress(TmuxError):
            await self._run(self.command("kill-session", "-t", f"={id}"))

    def withdraw(self, id: str) -> None:
        """Makes sure that a harness which has not started in this window never will."""
        self._order(id).unlink(missing_ok=True)

    async def _open(self, opening: list[str]) -> int:
        with contextlib.suppress(TmuxError):  # A server that is just ending turns the first try down.
            return int(await self._run(opening))
        return int(await self._run(opening))

    def _order(self, id: str) -> Path:
        return self._folder.root / f"{id}.order"

    async def _run(self, command: list[str]) -> str:
        return await run_tmux(command, _TIMEOUT_SECONDS, self._folder.root, _environment())


def _environment() -> dict[str, str]:
    """Gives the daemon's environment, without Transit's settings and secrets, or the daemon's own pane."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_NOT_FOR_A_WINDOW)}
