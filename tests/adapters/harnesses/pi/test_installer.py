import json
import shutil
import subprocess

import pytest

from adapters.harnesses import installer_for
from adapters.harnesses.installing.installation import install
from adapters.harnesses.installing.installer import Launch
from mesh.client.folder import DataFolder
from mesh.protocol.tools import TOOLS

LOAD = """
const tools = [];
(await import(process.argv[1])).default({ on() {}, registerTool: (tool) => tools.push(tool) });
const failure = await tools[0].execute("call", {}).catch((error) => error.message);
console.log(JSON.stringify({ names: tools.map((tool) => tool.name), failure }));
"""


@pytest.fixture
def launch(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return Launch(str(tmp_path / 'gone "é" \\/transit'), DataFolder(tmp_path / "data"))


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
@pytest.mark.processes
def test_the_extension_has_every_tool_and_says_when_transit_has_moved(launch, tmp_path):
    install(installer_for("pi"), launch)
    command = ["node", "--input-type=module", "--eval", LOAD, tmp_path / ".pi/agent/extensions/transit/index.js"]
    loaded = json.loads(subprocess.run(command, capture_output=True, check=True, timeout=60).stdout)
    assert loaded["names"] == [f"transit_{name}" for name in TOOLS]
    assert loaded["failure"] == "Cannot run `transit mcp`, which ended as it started; repeat `transit install`."


def test_pi_and_omp_share_no_file_even_with_a_folder_chosen_for_both(launch, tmp_path, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path / "agent"))
    of_pi, of_omp = ({part.path for part in installer.parts(launch)} for installer in map(installer_for, ["pi", "omp"]))
    assert tmp_path / "agent/skills/transit/SKILL.md" in of_pi
    assert not of_pi & of_omp
