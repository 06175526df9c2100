"""Which paths the tool `send_message` reads, and what goes into a folder's zip."""

import os
import subprocess
import sys
import zipfile

import pytest

from mesh.client.files import confinement, sources
from mesh.client.folder import DataFolder
from mesh.protocol import limits
from mesh.protocol.errors import TransitError


class Desk:
    """A home folder with a project in it, which holds the data folder."""

    def __init__(self, home):
        self.home = home
        self.folder = home / "project"
        self.data = DataFolder(self.folder / "var/transit")
        self.write("ok.txt", ".env", "sub/.hidden/deep.txt", "var/transit/host.json", "../secret", "../.ssh/key")

    def write(self, *names):
        for name in names:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(os.fsencode(name))

    def git(self, *arguments, at="."):
        subprocess.run(["git", *arguments], cwd=self.folder / at, check=True, capture_output=True)

    def read(self, *paths, at="."):
        with confinement.open_for_tool(paths, str(self.folder / at), self.data) as opened:
            return [(source.name, source.file.read(source.size).decode()) for source in opened.opened]

    def members(self, path):
        with confinement.open_for_tool([path], str(self.folder), self.data) as opened:
            return zipfile.ZipFile(opened.opened[0].file).namelist()

    def refusal(self, *paths, at="."):
        with pytest.raises(TransitError) as refused:
            self.read(*paths, at=at)
        return refused.value


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return Desk(tmp_path / "home")


def test_a_file_goes_once_under_the_name_that_was_typed(desk):
    (desk.folder / "latest").symlink_to("ok.txt")
    (desk.home / "shortcut").symlink_to("project")
    assert desk.read("latest") == [("latest", "ok.txt")]
    assert desk.read("sub/../ok.txt", str(desk.folder / "ok.txt"), "~/project/ok.txt", at="../shortcut") == [
        ("ok.txt", "ok.txt")
    ]


@pytest.mark.parametrize(
    "path",
    [
        *("../secret", "../missing", "../project-2/file", "~/secret", "~", "..", "out", "up/secret", "dangling"),
        *(".env", ".missing", "sub/.hidden/deep.txt", "env", "loop", "var/transit", "var/transit/host.json"),
    ],
)
def test_what_a_harness_would_ask_about_is_forbidden(desk, path):
    desk.write("../project-2/file")
    for name, target in {"out": "../secret", "up": "..", "dangling": "../no", "env": ".env", "loop": "loop"}.items():
        (desk.folder / name).symlink_to(target)
    error = desk.refusal("ok.txt", path)
    assert error.code == "forbidden" and "transit send --attach" in error.message


@pytest.mark.parametrize("at", ["..", "../..", "../.ssh", "var/transit"])
def test_some_sessions_may_send_nothing(desk, at):
    desk.write(f"{at}/plain.txt")
    assert desk.refusal("plain.txt", at=at).code == "forbidden"


def test_a_hidden_folder_of_home_is_open_only_as_a_worktree_of_its_own(desk):
    desk.write("../.git/HEAD", "../.codex/worktrees/a/.git", "../.codex/worktrees/a/src/main.py")
    assert desk.refusal("key", at="../.ssh").code == "forbidden"
    assert desk.read("main.py", at="../.codex/worktrees/a/src")[0][0] == "main.py"


@pytest.mark.parametrize("swapped", ["logs", "logs/key"])
def test_a_link_that_appears_after_the_check_is_not_followed(desk, monkeypatch, swapped):
    desk.write("logs/key")
    judge = confinement._judge_path

    def judge_and_swap(*arguments):
        path = judge(*arguments)
        (desk.folder / swapped).rename(desk.folder / "moved")
        (desk.folder / swapped).symlink_to(desk.home / swapped.replace("logs", ".ssh"))
        return path

    monkeypatch.setattr(confinement, "_judge_path", judge_and_swap)
    assert desk.refusal("logs/key").code == "forbidden"


def test_a_link_that_appears_while_a_folder_is_listed_is_left_out(desk, monkeypatch):
    desk.write("logs/run.txt")
    (desk.folder / "logs/keys").symlink_to(desk.home / ".ssh")
    monkeypatch.setattr(sources, "_names_in", lambda folder: [("keys", "key"), ("gone",), ("run.txt",)])
    assert desk.members("logs") == ["logs/run.txt"]


def test_what_is_missing_or_no_plain_file_is_named(desk):
    os.mkfifo(desk.folder / "pipe")
    codes = {"gone": "not_found", "ok.txt/x": "not_found", "x" * 300: "not_found", "pipe": "invalid_argument"}
    assert {path: desk.refusal(path).code for path in codes} == codes
    assert desk.refusal("sub").code == desk.refusal(" ").code == "invalid_argument"


@pytest.mark.skipif(sys.platform == "darwin", reason="its file names are always valid Unicode")
def test_a_zip_leaves_out_what_is_hidden_linked_special_or_transits_own(desk):
    desk.write("sub/a.txt", os.fsdecode(b"sub/caf\xe9"))
    os.utime(desk.folder / "sub/a.txt", (0, 0))
    os.mkfifo(desk.folder / "pipe")
    (desk.folder / "link").symlink_to("ok.txt")
    (desk.folder / "up").symlink_to("..")
    assert desk.members(".") == ["project/ok.txt", "project/sub/a.txt", "project/sub/caf\ufffd"]


@pytest.mark.processes
@pytest.mark.parametrize(
    ("ignored", "kept"),
    [
        ("*.key\nbuild/", ["a.txt", "inner/b.txt"]),
        ("out/*\n!out/a.txt", ["a.txt"]),
        ("out/", ["a.txt", "build/c.txt", "d.key", "inner/b.txt"]),
    ],
)
def test_a_zip_leaves_out_what_git_ignores_unless_that_is_all_of_it(desk, ignored, kept):
    desk.write("out/a.txt", "out/d.key", "out/build/c.txt", "out/inner/b.txt", "out/inner/e.log")
    (desk.folder / ".gitignore").write_text(ignored)
    (desk.folder / "out/inner/.gitignore").write_text("*.log")
    desk.git("init")
    desk.git("init", at="out/inner")
    desk.git("config", "core.fsmonitor", f"touch {desk.home}/ran")
    assert desk.members("out") == [f"out/{name}" for name in kept]
    assert not (desk.home / "ran").exists()


@pytest.mark.processes
def test_a_file_that_is_named_goes_even_if_git_ignores_it(desk):
    (desk.folder / ".gitignore").write_text("*.txt")
    desk.git("init")
    assert desk.read("ok.txt") == [("ok.txt", "ok.txt")]


def test_without_git_a_folder_of_a_worktree_does_not_go(desk, monkeypatch):
    desk.write(".git/HEAD", "out/a.txt")
    monkeypatch.setattr(subprocess, "run", lambda *arguments, **options: os.stat(desk.home / "git"))  # noqa: PTH116
    assert desk.refusal("out").code == "not_set_up"


def test_a_send_has_limits_and_leaves_nothing_open(desk, monkeypatch):
    names = [f"many/{number}" for number in range(limits.FILES_PER_SEND + 1)]
    desk.write(*names, "large/sparse")
    os.truncate(desk.folder / "large/sparse", limits.BYTES_PER_SEND)
    monkeypatch.setattr(limits, "FILES_PER_FOLDER", limits.FILES_PER_SEND)
    descriptors = len(os.listdir("/dev/fd"))  # noqa: PTH208
    assert len(desk.read(*names[1:])) == limits.FILES_PER_SEND
    assert desk.refusal(*names).code == desk.refusal("many").code == "invalid_argument"
    assert desk.refusal("ok.txt", "large").code == desk.refusal("ok.txt", "large/sparse").code == "body_too_large"
    assert len(os.listdir("/dev/fd")) == descriptors  # noqa: PTH208
