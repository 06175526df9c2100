"""The hub's children: this machine's daemon and the task cluster. They come back if they die, and die with it."""

import asyncio
import contextlib
import logging
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import NoReturn

from mesh.client.folder import DataFolder
from mesh.runtime.processes import SUPERVISED

logger = logging.getLogger("mesh.server")

_FIRST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 30
_STOP_SECONDS = 5


class Child:
    """It watches its standard input, of which the hub holds the other end: that closes however the hub ends."""

    def __init__(self, name: str, folder: DataFolder, *module_and_arguments: str, own_group: bool = False) -> None:
        self._name, self._folder, self._own_group = name, folder, own_group
        # A service ignores the user's PYTHONPATH and PYTHONHOME, which its children inherit all the same.
        options = ["-E"] if sys.flags.ignore_environment else []
        self._command = [sys.executable, *options, "-m", *module_and_arguments]
        self._process: subprocess.Popen[bytes] | None = None

    async def keep_running(self, delay_seconds: float = 0) -> NoReturn:
        await asyncio.sleep(delay_seconds)
        pause, loop = _FIRST_PAUSE_SECONDS, asyncio.get_running_loop()
        while True:
            process, started = self._start(), loop.time()
            await _exit_of(process)
            self.stop()
            pause = _FIRST_PAUSE_SECONDS if loop.time() - started > _LONGEST_PAUSE_SECONDS else pause
            await asyncio.sleep(pause)
            logger.warning("The %s ended with status %s; starting it again", self._name, process.returncode)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def stop(self) -> None:
        if not (process := self._process):
            return
        self._process = None
        if process.stdin:
            process.stdin.close()
        if self._own_group:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_SECONDS)
        process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=sys.stderr,
            # `-m` searches the working folder first, where a user's own `mesh` or `adapters` might lie.
            cwd=Path(__file__).parents[2],
            env=os.environ | {SUPERVISED: "1", "TRANSIT_DATA_DIR": str(self._folder.root)},
            start_new_session=self._own_group,
        )
        return self._process


async def _exit_of(process: subprocess.Popen[bytes]) -> None:
    """A thread of its own waits, since polling would keep an idle hub awake, and a pool's would hold up its exit."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()

    def wait() -> None:
        process.wait()
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(ended.set)

    threading.Thread(target=wait, name="child watcher", daemon=True).start()
    await ended.wait()
