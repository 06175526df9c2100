"""Repositories that git itself has made."""

import os

import pytest

from mesh.daemon.sessions.checkouts import _ask_git_for_head, find_checkout
from tests.support.repositories import git, repository

pytestmark = pytest.mark.processes


@pytest.fixture
def shop(tmp_path):
    return repository(tmp_path / "shop")


def test_a_folder_deep_in_a_repository_and_a_link_to_it(shop, tmp_path):
    (shop / "a/b").mkdir(parents=True)
    (tmp_path / "link").symlink_to(shop / "a/b")
    git(shop, "switch", "-c", "fix/größe")
    assert find_checkout(str(shop / "a/b")) == find_checkout(str(tmp_path / "link")) == ("shop", "fix/größe")


def test_a_worktree_has_its_own_branch_and_the_main_folders_name(shop, tmp_path):
    git(shop, "worktree", "add", "../elsewhere", "-b", "feature")
    git(tmp_path, "clone", "--bare", "shop", "store.git")
    git(tmp_path / "store.git", "worktree", "add", "../of-bare", "main")
    assert find_checkout(str(tmp_path / "elsewhere")) == ("shop", "feature")
    assert find_checkout(str(tmp_path / "of-bare")) == ("store", "main")


def test_a_submodule_is_a_repository_of_its_own(shop, tmp_path):
    git(shop, "submodule", "add", str(repository(tmp_path / "library")), "vendor/library")
    assert find_checkout(str(shop / "vendor/library")) == ("library", "main")


def test_a_detached_head_has_a_branch_only_during_a_rebase(shop):
    git(shop, "rebase", "--root", "--exec", "false", check=False)
    assert "refs/" not in (shop / ".git/HEAD").read_text()
    assert find_checkout(str(shop)) == ("shop", "main")
    git(shop, "rebase", "--abort")
    git(shop, "switch", "--detach")
    assert find_checkout(str(shop)) == ("shop", "")


def test_a_repository_in_the_reftable_format(tmp_path):
    if git(tmp_path, "init", "--ref-format=reftable", "probe", check=False).returncode:
        pytest.skip("This git is older than 2.45.")
    shop = repository(tmp_path / "shop", "--ref-format=reftable")
    assert find_checkout(str(shop)) == ("shop", "main")
    git(shop, "switch", "-c", "next")
    assert find_checkout(str(shop)) == ("shop", "next")


def test_git_is_asked_for_the_head_whatever_repository_the_daemons_variables_name(shop, tmp_path, monkeypatch):
    git(shop, "worktree", "add", "../elsewhere", "-b", "feature")
    monkeypatch.setenv("GIT_COMMON_DIR", str(tmp_path / "another"))
    assert _ask_git_for_head(shop / ".git", "") == "refs/heads/main"
    assert _ask_git_for_head(shop / ".git/worktrees/elsewhere", "") == "refs/heads/feature"


def test_whatever_is_no_repository_has_neither(tmp_path):
    for name in ("plain", "stale", "pipe/.git"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "stale/.git").write_bytes(b"gitdir: \xff\0gone")
    os.mkfifo(tmp_path / "pipe/.git/HEAD")
    folders = [str(tmp_path / name) for name in ("plain", "stale", "pipe", "missing", "x" * 5000)]
    assert {find_checkout(folder) for folder in [*folders, ".", "/\0"]} == {("", "")}
