import json
import subprocess
import sys
from pathlib import Path

import pytest


class Machine:
    """An empty home folder, and a PATH with nothing on it but what a test puts there."""

    def __init__(self, root):
        self.root, self.home, self.programs = root, root / "home", root / "bin"
        self.data = root / "my data"
        self.env = {"HOME": str(self.home), "PATH": str(self.programs), "TRANSIT_DATA_DIR": str(self.data)}
        self.script = Path(sys.executable).with_name("transit")
        self.launch = [str(self.script.with_name("python")), "-E", "-P", str(self.script)]
        self.home.mkdir()
        self.programs.mkdir()

    def program(self, name, script=""):
        (self.programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.programs / name).chmod(0o755)

    def write(self, path, text):
        (file := self.home / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def another_pythons_variables(self):
        """As in a shell that is set up for a project in `root`, which has packages with the names of Transit's."""
        for package in ("adapters", "mesh", "msgspec"):
            (self.root / package).mkdir()
            (self.root / package / "__init__.py").write_text("raise SystemExit('the wrong package')")
        return dict.fromkeys(["PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV"], str(self.root))

    def files(self):
        return {path: path.is_file() and path.read_bytes() for path in self.home.rglob("*")}

    def run(self, *arguments, **env):
        command = [self.script, *arguments]
        return subprocess.run(command, env=self.env | env, cwd=self.root, capture_output=True, text=True, timeout=120)

    def json(self, *arguments, status=0, **env):
        done = self.run(*arguments, "--json", **env)
        assert (done.returncode, len(done.stderr.splitlines())) == (status, min(status, 1)), done.stderr
        return json.loads(done.stdout)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)
