"""Asks git which files it would keep."""

import os
import subprocess
from pathlib import Path

from mesh.protocol.errors import TransitError
from mesh.protocol.text import label, one_line

_TIMEOUT_SECONDS = 60


def top_of_worktree(folder: Path) -> Path | None:
    return next(filter(is_top_of_worktree, [folder, *folder.parents]), None)


def is_top_of_worktree(folder: Path) -> bool:
    """In a linked worktree or a submodule, `.git` is a file."""
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git/HEAD")  # noqa: PTH113


def kept_by_git(folder: Path) -> list[str] | None:
    """Lists what git does not ignore in a folder, or gives None if git has no say there, or ignores all of the folder.

    A repository within it is listed by its own name alone.
    """
    top = top_of_worktree(folder)
    if not top or (top != folder and _git(top, "check-ignore", "--no-index", f"./{folder.relative_to(top)}")):
        return None
    listing = _git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return sorted({os.fsdecode(name).rstrip("/") for name in listing.split(b"\0") if name})


def run_git(
    folder: Path, *arguments: str, umask: int = -1, timeout_seconds: float = _TIMEOUT_SECONDS
) -> subprocess.CompletedProcess[bytes]:
    # A repository can name programs as its hooks and its fsmonitor, and a variable can name another repository.
    options = ["-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}"]
    return subprocess.run(
        ["git", *options, "-C", str(folder), *arguments],
        env={name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=timeout_seconds,
        check=False,
        umask=umask,
    )


def _git(folder: Path, *arguments: str) -> bytes:
    try:
        done = run_git(folder, *arguments)
    except (OSError, subprocess.TimeoutExpired) as failure:
        problem = str(failure)
    else:
        if done.returncode in (0, 1):  # With 1, `check-ignore` says no.
            return done.stdout
        problem = done.stderr.decode(errors="replace").strip().partition("\n")[0]
    message = f"git cannot say what it ignores in that folder ({label(problem)}); mend that, or name the files."
    raise TransitError("not_set_up", one_line(message))
