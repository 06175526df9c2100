"""Builds the wheels of the last release and of this checkout, and fetches all that they need for an offline install."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.postgres.programs import program
from tests.support.basics import PROJECT

LAST_RELEASE, ITS_COMMIT = "0.1.0", "ec6ea81"
FOLDER = PROJECT / ".cache/wheels"
OLD, NEW = FOLDER / "old", FOLDER / "new"
UV = Path(sys.executable).with_name("uv")


def install(environment, wheels):
    """Installs or upgrades in place, as pipx does, so that what is running finds its files replaced."""
    if not environment.exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    [wheel] = wheels.glob("transit_mesh-*.whl")
    sources = ["--offline", "--no-index", "--find-links", wheels, "--cache-dir", FOLDER / "uv"]
    command = [UV, "pip", "install", "--quiet", "--python", environment, "--reinstall-package", "transit-mesh"]
    subprocess.run([*command, *sources, f"{wheel}[postgres]"], check=True)


def _build(source, wheels):
    options = ["--quiet", "--wheel-dir", wheels, "--find-links", OLD, "--constraint", source / "constraints.txt"]
    subprocess.run([sys.executable, "-m", "pip", "wheel", *options, f"{source}[postgres]"], check=True)


def main():
    program("postgres")
    subprocess.run([sys.executable, "-m", "ensurepip"], stdout=subprocess.DEVNULL, check=True)
    if not any(OLD.glob("transit_mesh-*.whl")):
        with tempfile.TemporaryDirectory() as source:
            archive = subprocess.check_output(["git", "archive", ITS_COMMIT], cwd=PROJECT)
            subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
            _build(Path(source), OLD)
    shutil.rmtree(NEW, ignore_errors=True)
    _build(PROJECT, NEW)


if __name__ == "__main__":
    main()
