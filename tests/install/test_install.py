"""What a user installs works away from the checkout, with only the dependencies that it declares."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_demo(source, environment, tmp_path):
    if source == "wheel":
        pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    requirement = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    python = environment / "bin" / "python"
    pip("--python", python, "uninstall", "--yes", "transit-mesh")
    pip("--python", python, "install", "--constraint", ROOT / "constraints.txt", requirement)

    def transit(*arguments):
        command = [environment / "bin" / "transit", *arguments]
        return subprocess.run(command, cwd=tmp_path, env={"HOME": str(tmp_path)}, stdout=subprocess.PIPE, check=True)

    assert json.loads(transit("demo", "--json").stdout)["sent"] == 6
    assert transit("skill").stdout == (ROOT / "SKILL.md").read_bytes()
    [packages] = environment.glob("lib/*/site-packages")
    tracked = subprocess.run(
        ["git", "ls-files", "mesh", "adapters", "transit_site"], cwd=ROOT, capture_output=True, check=True
    )
    assert [name for name in tracked.stdout.decode().splitlines() if not (packages / name).exists()] == []
