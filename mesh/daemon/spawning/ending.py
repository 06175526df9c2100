"""Ends the program in a window, gently at first."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable

import psutil

from mesh.client.processes import is_alive
from mesh.daemon.sessions.model import Start
from mesh.daemon.spawning.tmux import Tmux

_TERMINATE_SECONDS = 5
_HANG_UP_SECONDS = 2
_POLL_SECONDS = 0.05


async def end_window(tmux: Tmux, start: Start) -> None:
    """Sends SIGTERM, closes the window, and kills what has outlasted both."""
    group = _group_of(start)
    for leader in group[:1]:
        with contextlib.suppress(psutil.Error):
            leader.terminate()
    await wait_until(lambda: not any(map(is_alive, group[:1])), _TERMINATE_SECONDS)
    await tmux.close(start.id)
    await wait_until(lambda: not any(map(is_alive, group)), _HANG_UP_SECONDS)
    for process in filter(is_alive, group):
        with contextlib.suppress(psutil.Error):
            process.kill()


async def wait_until(condition: Callable[[], object], seconds: float) -> None:
    """Returns once the condition holds, or the time is up."""
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)


def _group_of(start: Start) -> list[psutil.Process]:
    """Lists the window's program first, and then its process group. A server that other windows share has left that."""
    group: list[psutil.Process] = []
    if start.process and start.process.is_running():
        with contextlib.suppress(psutil.Error):
            group.append(leader := psutil.Process(start.process.pid))
            for child in leader.children(recursive=True):
                with contextlib.suppress(OSError):
                    group += [child] if os.getpgid(child.pid) == leader.pid else []
    return group
