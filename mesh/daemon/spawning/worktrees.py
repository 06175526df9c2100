"""Makes the git worktrees that started agents work in."""

import contextlib
import os
import subprocess
from pathlib import Path

from mesh.client.files.worktrees import run_git
from mesh.daemon.sessions.model import Worktree
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.text import label, one_line
from mesh.runtime.processes import user_umask

FOLDER = ".transit-worktrees"


def plan(folder: str, branch: str) -> Worktree:
    """Finds where the branch's worktree is or will be, and what has to be made for it. It changes nothing."""
    if _run(folder, "rev-parse", "--git-dir").returncode:
        raise invalid(f"git finds no repository that it may use at {folder}; give one, or leave worktree out.")
    branches = _list(folder)
    main = _main_folder(folder, next(iter(branches)))
    path = main / FOLDER / branch
    if path.resolve() != path:
        raise TransitError("forbidden", f"{path} leads through a link; remove the link.")
    if path in branches and path.is_dir():
        return Worktree(str(main), str(path), branch, is_new=False, has_new_branch=False)
    if elsewhere := [other for other, its_branch in branches.items() if its_branch == branch and other != path]:
        raise TransitError("conflict", f"The branch {branch} is checked out in {elsewhere[0]}; choose another.")
    if path.exists():
        raise TransitError("conflict", f"{path} exists, and is no worktree; move it away, or choose another branch.")
    has_new_branch = bool(_run(folder, "show-ref", "--verify", f"refs/heads/{branch}").returncode)
    return Worktree(str(main), str(path), branch, is_new=True, has_new_branch=has_new_branch)


def make(worktree: Worktree, folder: str) -> None:
    """Makes the worktree. A new branch starts at the HEAD of `folder`."""
    _run(folder, "worktree", "remove", worktree.path)  # git remembers one whose folder was deleted.
    if worktree.has_new_branch:
        _git(folder, "worktree", "add", "-b", worktree.branch, worktree.path, "HEAD")
    else:
        _git(folder, "worktree", "add", worktree.path, worktree.branch)
    with contextlib.suppress(FileExistsError), Path(worktree.main, FOLDER, ".gitignore").open("x") as ignore:
        ignore.write("*\n")


def remove(worktree: Worktree, may_hold_work: bool) -> None:
    """Takes back what `make` did, or began to do. If it may hold work, git refuses whatever would lose that."""
    _run(worktree.main, "worktree", "remove", *([] if may_hold_work else ["--force", "--force"]), worktree.path)
    if worktree.has_new_branch:
        _run(worktree.main, "branch", "-d" if may_hold_work else "-D", worktree.branch)
    top = Path(worktree.main, FOLDER)
    with contextlib.suppress(OSError):
        for parent in Path(worktree.path).relative_to(top).parents[:-1]:
            (top / parent).rmdir()
        if {path.name for path in top.iterdir()} <= {".gitignore"}:
            (top / ".gitignore").unlink(missing_ok=True)
            top.rmdir()


def _list(folder: str) -> dict[Path, str]:
    """Gives the branch of each worktree, the main one first."""
    branches = {}
    for record in _git(folder, "worktree", "list", "--porcelain").split("\n\n"):
        fields = dict(line.partition(" ")[::2] for line in record.split("\n"))
        if "worktree" in fields:
            branches[Path(fields["worktree"]).resolve()] = fields.get("branch", "").removeprefix("refs/heads/")
    return branches


def _main_folder(folder: str, listed: Path) -> Path:
    """For a submodule, git lists its own folder as the main one, and keeps the real one in a setting."""
    configured = os.fsdecode(_run(folder, "config", "core.worktree").stdout).strip()
    return (listed / configured).resolve() if configured and (listed / "HEAD").is_file() else listed


def _git(folder: str, *arguments: str) -> str:
    done = _run(folder, *arguments)
    if done.returncode:
        problem = one_line(label(done.stderr.decode(errors="replace").strip().rpartition("\n")[2]))
        raise TransitError("conflict", f"git cannot make the worktree ({problem}); mend that, and retry.")
    return os.fsdecode(done.stdout)


def _run(folder: str, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    try:
        return run_git(Path(folder), *arguments, umask=user_umask())
    except FileNotFoundError:
        message = "A worktree needs git on the daemon's PATH; install it on the host."
        raise TransitError("not_found", message, argument="worktree") from None
    except subprocess.TimeoutExpired:
        raise TransitError("conflict", "git took too long; make the worktree by hand, and give its folder.") from None
