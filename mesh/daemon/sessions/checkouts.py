"""Finds the repository and the branch that an agent works in, from git's own files."""

import asyncio
import functools
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mesh.client.files.worktrees import run_git, top_of_worktree
from mesh.daemon.sessions.model import Checkout, LocalAgent
from mesh.protocol import limits
from mesh.runtime.tasks import Tasks

_BRANCHES = "refs/heads/"
_HEAD_IN_REFTABLE = "ref: refs/heads/.invalid"
_GIT_SECONDS = 5

# A folder may be on a network disk that hangs, which must hold up neither the loop nor its own threads.
_THREADS = ThreadPoolExecutor(4, "checkouts")


class CheckoutFinder:
    """Keeps each agent's `checkout` current, with at most one look under way for an agent."""

    def __init__(self, changed: Callable[[LocalAgent], None]) -> None:
        self._changed = changed
        self._tasks = Tasks()
        self._looking: dict[LocalAgent, asyncio.Task[None]] = {}
        self._outdated: set[LocalAgent] = set()

    def refresh(self, agent: LocalAgent) -> None:
        if not agent.cwd:
            agent.checkout = Checkout()
            return
        self._outdated.add(agent)
        if agent not in self._looking:
            self._looking[agent] = self._tasks.start(self._look(agent))

    async def wait(self, seconds: float) -> None:
        """Waits for the looks that are under way."""
        if self._looking:
            await asyncio.wait(self._looking.values(), timeout=seconds)

    async def _look(self, agent: LocalAgent) -> None:
        try:
            while agent in self._outdated:
                self._outdated.remove(agent)
                found = await asyncio.get_running_loop().run_in_executor(_THREADS, find_checkout, agent.cwd)
                if found != agent.checkout:
                    agent.checkout = found
                    self._changed(agent)
        finally:
            del self._looking[agent]


def find_checkout(folder: str) -> Checkout:
    if not Path(folder).is_absolute():
        return Checkout()
    try:
        if top := top_of_worktree(Path(folder).resolve(strict=True)):
            git_folder = top / ".git"
            if link := _read(git_folder):  # A worktree or a submodule has a file that leads to the folder.
                git_folder = top / link.removeprefix("gitdir: ")
            if head := _read(git_folder / "HEAD"):
                return Checkout(as_label(_repository(top, git_folder)), as_label(_branch(git_folder, head)))
    except (OSError, ValueError, RuntimeError, subprocess.TimeoutExpired):
        pass
    return Checkout()


def _repository(top: Path, git_folder: Path) -> str:
    """Gives the name of the main folder. Only a linked worktree has a `commondir`, and is not that folder itself."""
    if not (common := _read(git_folder / "commondir")):
        return top.name
    shared = (git_folder / common).resolve()
    return shared.parent.name if shared.name.startswith(".") else shared.name.removesuffix(".git")


def _branch(git_folder: Path, head: str) -> str:
    """A detached HEAD has no branch, unless a rebase has detached it."""
    if head == _HEAD_IN_REFTABLE:
        head = _ask_git_for_head(git_folder, _read(git_folder / "reftable" / "tables.list"))
    rebased = _read(git_folder / "rebase-merge" / "head-name") or _read(git_folder / "rebase-apply" / "head-name")
    reference = rebased or head.removeprefix("ref: ")
    return reference.removeprefix(_BRANCHES) if reference.startswith(_BRANCHES) else ""


@functools.lru_cache(maxsize=limits.LIVE_AGENTS_PER_HOST)
def _ask_git_for_head(git_folder: Path, tables: str) -> str:
    """Only git reads the reftable format. `tables` changes with every reference, so git is asked once for each."""
    answer = run_git(git_folder, "--git-dir=.", "symbolic-ref", "--quiet", "HEAD", timeout_seconds=_GIT_SECONDS)
    return answer.stdout.decode(errors="replace").strip()


def _read(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open(errors="surrogateescape", encoding="utf-8") as file:
        return file.read(4 * limits.KIB).strip()


def as_label(name: str) -> str:
    """A file's name need not be valid Unicode, but a frame must."""
    return name.encode(errors="surrogateescape").decode(errors="replace")[: limits.LABEL_CODE_POINTS]
