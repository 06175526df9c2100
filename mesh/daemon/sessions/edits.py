"""Tells the hub which files of which repositories this host's agents have written. No file is opened for it."""

import asyncio
import contextlib
import functools
import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mesh.client.files.worktrees import run_git, top_of_worktree
from mesh.daemon.hub_link import HubLink
from mesh.daemon.sessions.checkouts import as_label, find_checkout
from mesh.daemon.sessions.model import LocalAgent
from mesh.daemon.spool.outbox import Outbox
from mesh.protocol import limits
from mesh.protocol.sockets import wire
from mesh.runtime.tasks import Tasks

_PAUSE_SECONDS = 1  # between two frames of one agent

# git may take seconds over a long history, which must not hold up the search for an agent's branch.
_THREADS = ThreadPoolExecutor(4, "edits")


class EditReporter:
    """Keeps each agent's newest edits, also while the hub is away, and sends them up a frame at a time."""

    def __init__(self, hub_link: HubLink, outbox: Outbox, hub_takes_edits: Callable[[], bool]) -> None:
        self._hub_link = hub_link
        self._outbox = outbox
        self._hub_takes_edits = hub_takes_edits
        self._tasks = Tasks()
        self._waiting: dict[str, dict[str, float]] = {}  # by agent id: each path with its Unix time, oldest first

    def note(self, agent: LocalAgent, paths: list[str]) -> None:
        if agent.id not in self._waiting:
            self._waiting[agent.id] = {}
            self._tasks.start(self._report(agent.id))
        waiting = self._waiting[agent.id]
        for path in paths[-limits.EDITS_PER_AGENT :]:
            if 0 < len(path) <= limits.PATH_CODE_POINTS:
                in_folder = os.path.join(agent.cwd, path)  # noqa: PTH118
                waiting.pop(in_folder, None)
                waiting[in_folder] = time.time()
        for path in list(waiting)[: -limits.EDITS_PER_AGENT]:
            del waiting[path]

    async def _report(self, agent_id: str) -> None:
        waiting = self._waiting[agent_id]
        try:
            while waiting and time.time() - max(waiting.values()) < limits.OVERLAP_SECONDS:
                # Until the census is over and the roster has gone up, the hub takes the agent for offline.
                if self._hub_link.connected and not self._outbox.is_held:
                    newest = dict(waiting.popitem() for _ in range(min(len(waiting), limits.EDITS_PER_FRAME)))
                    await self._send(agent_id, newest)
                await asyncio.sleep(_PAUSE_SECONDS)
        finally:
            del self._waiting[agent_id]

    async def _send(self, agent_id: str, edits: dict[str, float]) -> None:
        if not self._hub_takes_edits():
            return
        if files := await asyncio.get_running_loop().run_in_executor(_THREADS, locate, edits):
            self._outbox.add(wire.Edited(agent_id, files))


def locate(edits: dict[str, float]) -> list[wire.EditedFile]:
    """Names each file as every clone of its repository would. One that is in no repository with a commit is left out.

    A file belongs to the worktree that it lies in once links are resolved, wherever its session works.
    """
    describe = functools.cache(_describe)
    files = []
    for typed, edited_at in edits.items():
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            if not Path(typed).is_absolute():
                continue
            path = Path(typed).resolve()
            if ".git" in path.parts or not (top := top_of_worktree(path.parent)):
                continue
            first_commit, branch = describe(top)
            within = path.relative_to(top).as_posix()
            if first_commit and len(within) <= limits.LABEL_CODE_POINTS:
                age_seconds = max(0, int(time.time() - edited_at))
                files.append(wire.EditedFile(first_commit, as_label(within), branch, age_seconds))
    return files


def _describe(top: Path) -> tuple[str, str]:
    """Gives a worktree's first commit and its branch. The commit is empty if git cannot tell."""
    try:
        first_commit = _first_commit(top, _ask_git(top, "rev-parse", "--is-shallow-repository", "HEAD"))
    except (OSError, subprocess.SubprocessError):
        return "", ""
    return first_commit, find_checkout(str(top)).branch[: limits.OWN_WORDS_CODE_POINTS]


@functools.lru_cache(maxsize=limits.LIVE_AGENTS_PER_HOST)
def _first_commit(top: Path, history: str) -> str:
    """`history` changes whenever the answer may. By first parents, merging in another project changes nothing."""
    return _ask_git(top, "--no-replace-objects", "rev-list", "--first-parent", "--max-parents=0", "HEAD", "--")


def _ask_git(top: Path, *arguments: str) -> str:
    done = run_git(top, *arguments)
    done.check_returncode()
    return done.stdout.decode().strip()
