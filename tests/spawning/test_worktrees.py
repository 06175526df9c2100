import shutil
import subprocess
from pathlib import Path

import pytest

from mesh.daemon.spawning import worktrees
from mesh.protocol.errors import TransitError
from mesh.protocol.spawning import parse_branch

pytestmark = [pytest.mark.processes, pytest.mark.skipif(not shutil.which("git"), reason="needs git")]


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
    return subprocess.check_output(command, text=True).strip()


def make(folder, branch):
    worktree = worktrees.plan(str(folder), branch)
    if worktree.is_new:
        worktrees.make(worktree, str(folder))
    return worktree


@pytest.fixture
def repo(tmp_path):
    git(tmp_path, "init", "-q", "-b", "main", "repo")
    git(tmp_path / "repo", "commit", "-q", "--allow-empty", "-m", "Begin")
    return (tmp_path / "repo").resolve()


def test_a_branch_starts_at_the_folders_head_in_the_main_folder_and_runs_no_hook(repo):
    (hook := repo / ".git/hooks/post-checkout").write_text(f"#!/bin/sh\ntouch {repo}/hooked\n")
    hook.chmod(0o755)
    first = make(repo, "a").path
    git(first, "commit", "-q", "--allow-empty", "-m", "More")
    second = make(first, "b").path
    assert second == str(repo / ".transit-worktrees/b")
    assert (git(second, "log", "-1", "--format=%s"), git(repo, "status", "--porcelain")) == ("More", "")


def test_one_that_exists_is_used_again_and_a_deleted_one_is_made_anew(repo):
    path = make(repo, "a").path
    assert not make(repo, "a").is_new
    shutil.rmtree(path)
    again = make(repo, "a")
    assert git(path, "branch", "--show-current") == "a"
    worktrees.remove(again, may_hold_work=False)
    assert git(repo, "branch", "--list", "a") == "a"


def test_work_in_it_is_never_removed(repo):
    worktree = make(repo, "a")
    (work := Path(worktree.path, "work.txt")).touch()
    worktrees.remove(worktree, may_hold_work=True)
    assert work.exists() and git(repo, "status", "--porcelain") == ""


def test_it_is_not_made_through_a_link_or_outside_git(repo, tmp_path):
    (repo / ".transit-worktrees").symlink_to(tmp_path)
    with pytest.raises(TransitError, match="link"):
        make(repo, "a")
    with pytest.raises(TransitError, match="no repository"):
        make(tmp_path, "a")


@pytest.mark.parametrize("typed", ["-f", "../a", "/a", "a/", "a b", "@{-1}", "HEAD", ".git", "a/.b", "a.lock", " "])
def test_what_is_no_branch_is_refused(typed):
    with pytest.raises(TransitError):
        parse_branch(typed)
