"""Runs the JavaScript tests beside this file, on the scripts as they are installed."""

import itertools
import shutil
import subprocess
from pathlib import Path

import pytest

from adapters.harnesses import javascript
from adapters.harnesses.installing.installer import Launch
from adapters.harnesses.javascript import plugin_files
from mesh.client.folder import DataFolder

pytestmark = pytest.mark.processes

SUITES = sorted(Path(__file__).parent.glob("*.test.js"))


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.name)
def test_the_scripts(suite, tmp_path):
    launch = Launch("transit", DataFolder(tmp_path))
    plugins = [plugin_files(source, tmp_path, launch, {}) for source in ("copilot", "opencode", "pi")]
    for file in itertools.chain(*plugins):
        file.path.parent.mkdir(exist_ok=True)
        file.path.write_text(file.text)
    done = subprocess.run(["node", shutil.copy(suite, tmp_path)], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_script_refuses_a_delivery():
    """They retry in place, so nothing can cross a refusal. A script that refuses must count them, as link.py does."""
    scripts = list(Path(javascript.__file__).parents[1].rglob("*.js"))
    assert [script.name for script in scripts if "deliver_ack" in script.read_text()] == ["link.js"]
    assert [script.name for script in scripts if "deliver_nak" in script.read_text()] == []
