"""A host that starts a stand-in for Pi, in real tmux."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.basics import unique, until


class Shop:
    def __init__(self, mesh, starter, name=None, repo="a #{repo};"):  # tmux would read both of these signs.
        self.node = mesh.host(name or unique("shop"))
        self.home = Path(self.node.env()["HOME"]).resolve()
        self.repo = self.home / "code" / repo
        self.repo.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")
        self.git("commit", "-q", "--allow-empty", "-m", "Begin")
        self.program("pi", f'exec "{sys.executable}" -S "{Path(__file__).with_name("stand_in.py")}" "$@"')
        for name in ("git", "tmux"):  # No harness of this machine's may be found.
            (self.home / "bin" / name).symlink_to(shutil.which(name))
        self.settings = {
            "PATH": str(self.home / "bin"),
            "TRANSIT_SPAWN_FOLDERS": "~/code",
            "TRANSIT_SPAWN_BY": starter,
            "TRANSIT_SPAWN_LIMIT": "2",
        }
        self.where = {"harness": "pi", "host": self.node.name, "folder": str(self.repo)}
        self.restart()

    def program(self, name, script):
        (path := self.home / "bin" / name).parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def restart(self, **more):
        self.node.kill()
        self.node.start(self.settings | more)
        self.await_link()

    def await_link(self):
        until(lambda: b'"connected": true' in self.node.run("status", "--json").stdout, "the link")

    def git(self, *arguments):
        command = ["git", "-C", self.repo, "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
        return subprocess.check_output(command, env=self.node.env(), text=True).strip()

    def tmux(self, *arguments):
        command = ["tmux", "-S", self.node.data / "tmux.sock", *arguments]
        return subprocess.run(command, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True).stdout

    def windows(self):
        return self.tmux("list-sessions", "-F", "#S").split()

    def notes(self, name, field):
        path = self.home / f"{name}.notes"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [note[field] for note in map(json.loads, lines) if field in note]


@pytest.fixture
def make_shop():
    if not (shutil.which("tmux") and shutil.which("git")):
        pytest.skip("needs tmux and git")
    shops = []
    yield lambda mesh, starter: shops.append(Shop(mesh, starter)) or shops[-1]
    for shop in shops:
        shop.tmux("kill-server")


@pytest.fixture
def lead(mesh):
    return mesh.hub.bare_agent()


@pytest.fixture
def shop(mesh, lead, make_shop):
    return make_shop(mesh, lead.address)
