import asyncio
import os
import shutil
import time

import pytest

from mesh.daemon.sessions import edits
from mesh.daemon.sessions.model import LocalAgent
from mesh.protocol import limits
from mesh.protocol.sockets import wire
from tests.support.repositories import git, repository

pytestmark = pytest.mark.processes


@pytest.fixture
def shop(tmp_path):
    return repository(tmp_path / "shop")


def head(folder):
    return git(folder, "rev-parse", "HEAD").stdout.decode().strip()


def located(*paths):
    files = edits.locate(dict.fromkeys(map(str, paths), time.time()))
    return [(file.first_commit, file.path, file.branch) for file in files]


def test_a_file_has_one_name_in_every_worktree_and_clone(shop, tmp_path):
    first = head(shop)
    git(shop, "worktree", "add", ".trees/inner", "-b", "inner")
    git(tmp_path, "clone", "shop", "clone")
    git(tmp_path / "clone", "fetch", repository(tmp_path / "library"), "main:library")
    git(tmp_path / "clone", "merge", "--allow-unrelated-histories", "--no-edit", "library")
    files = [folder / "src/gone.py" for folder in (shop, shop / ".trees/inner", tmp_path / "clone")]
    assert located(*files) == [(first, "src/gone.py", branch) for branch in ("main", "inner", "main")]


def test_links_are_resolved_and_an_inner_repository_is_its_own(shop, tmp_path):
    inner = repository(shop / "inner")
    (tmp_path / "into").symlink_to(shop / "app.py")
    (shop / "out").symlink_to(tmp_path)
    expected = [(head(shop), "app.py", "main"), (head(inner), "app.py", "main")]
    assert located(tmp_path / "into", shop / "out/secret", shop / "src/../inner/app.py") == expected


def test_a_folder_that_becomes_another_repository_is_known_as_that(shop, tmp_path):
    before = located(shop / "a")
    shutil.rmtree(shop)
    git(tmp_path, "clone", repository(tmp_path / "blog"), "shop")
    assert before != located(shop / "a") == located(tmp_path / "blog/a")


def test_what_is_in_no_repository_is_left_out_and_spoils_nothing(shop, tmp_path):
    git(tmp_path, "init", "unborn")
    (shop / "loop").symlink_to("loop")
    paths = [tmp_path / "a", tmp_path / "unborn/a", shop / ".git/config", shop, "relative", "/\0", shop / ("x/" * 600)]
    assert located(*paths, shop / os.fsdecode(b"caf\xe9")) == [(head(shop), "caf\ufffd", "main")]
    assert located(shop / "loop/a", shop / "a")[-1] == (head(shop), "a", "main")


class TestReporting:
    agent = LocalAgent("ag_1", "ann", cwd="/shop")

    @pytest.fixture(autouse=True)
    def without_git_or_threads(self, host, monkeypatch):
        monkeypatch.setattr(edits, "locate", lambda paths: [wire.EditedFile("c1", path) for path in paths])
        monkeypatch.setattr(host.loop, "run_in_executor", lambda threads, work, paths: asyncio.sleep(0, work(paths)))

    def frames_within(self, host, seconds):
        for _ in range(seconds):
            host.wait(1)
        return [[file.path for file in frame.files] for frame in host.take() if isinstance(frame, wire.Edited)]

    def test_ten_thousand_files_cost_a_few_frames_with_the_newest_first(self, host):
        host.connect(["teams"])
        for start in range(0, 10_000, 50):
            host.run(host.daemon.edits.note, self.agent, [str(number) for number in range(start, start + 50)])
        first, second, *rest = self.frames_within(host, 30)
        assert (len(first), second[0]) == (50, "/shop/9999")
        assert len(rest) + 1 == limits.EDITS_PER_AGENT / limits.EDITS_PER_FRAME

    def test_edits_wait_for_a_hub_that_is_away(self, host):
        host.cut()
        host.run(host.daemon.edits.note, self.agent, ["a", "/elsewhere/b", "a", "", "x" * 5000])
        assert self.frames_within(host, 3) == []
        host.connect(["teams"])
        assert self.frames_within(host, 3) == [["/shop/a", "/elsewhere/b"]]

    def test_an_old_hub_is_told_nothing(self, host):
        host.run(host.daemon.edits.note, self.agent, ["a"])
        assert self.frames_within(host, 3) == []
