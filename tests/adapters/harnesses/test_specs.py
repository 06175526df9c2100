"""A spec is all that the rest of Transit knows about a harness."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from adapters.harnesses import HARNESSES
from adapters.harnesses.prompts import draft_on
from mesh.client.folder import DataFolder
from mesh.daemon.sessions.processes import KnownHarnesses, may_be_a_person
from mesh.mcp.callers import session_hints
from mesh.protocol.adapters.harnesses import HarnessSpec, PromptShape, load_entry_point
from transit_site.commands.connect.adapter import Adapter
from transit_site.commands.connect.install import Install
from transit_site.commands.talk.checks import run_checks

ZEBRA = HarnessSpec(
    name="zebra",
    title="Zebra Code",
    programs=("zebra-cli",),
    packages=("/@zoo/zebra/",),
    shared_server_argument="--herd",
    installer="zebra_harness:ZebraInstaller",
    listen="zebra_harness:listen",
    roles={"night": "zebra_harness:listen_at_night"},
    hook="zebra_harness:hook",
    session_meta_field="stripe",
    prompt=PromptShape(more_marks="%"),
)
ITS_CODE = """
from pathlib import Path

from adapters.harnesses.installing.installer import Installer, OwnFile

class ZebraInstaller(Installer):
    def home(self):
        return Path.home() / ".zebra"

    def parts(self, launch):
        return [OwnFile(self.home() / "plugin", launch.shell_command("mcp"))]

def listen(folder):
    print("listens in", folder.root.name)

def listen_at_night(folder):
    print("listens at night")

def hook(folder):
    print("hooked")
"""


@pytest.fixture
def zebra(tmp_path, monkeypatch):
    """Gives a home folder in which Zebra Code, which only this file knows, is the one harness."""
    (tmp_path / "zebra_harness.py").write_text(ITS_CODE)
    (tmp_path / "zebra-cli").touch(0o755)
    monkeypatch.syspath_prepend(tmp_path)
    for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR", "PI_CONFIG_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TRANSIT_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setitem(HARNESSES, ZEBRA.name, ZEBRA)
    return tmp_path


@pytest.mark.parametrize("script", ["@github/copilot/npm-loader.js", ".kilo"])
@pytest.mark.processes
def test_a_harness_is_recognised_as_npm_installs_it(script, tmp_path):
    (path := tmp_path / script).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("echo started; read line")
    with subprocess.Popen(["/bin/sh", path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        assert KnownHarnesses(HARNESSES.values()).ancestry(child.pid)[0].has_adapter


@pytest.mark.parametrize("script", ["zebra-cli", "node_modules/@zoo/zebra/cli.js"])
@pytest.mark.processes
def test_a_new_harness_is_recognised_by_its_process(script, tmp_path):
    (path := tmp_path / script).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("echo started; read line")
    without_it = KnownHarnesses(HARNESSES.values())
    with_it = KnownHarnesses([*HARNESSES.values(), ZEBRA])
    with subprocess.Popen(["/bin/sh", path, "--herd"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        assert not without_it.ancestry(child.pid)[0].is_harness
        found = with_it.ancestry(child.pid)[0]
        assert found.is_harness and with_it.has_adapter("zebra")
        assert with_it.is_panes_own("zebra", [found]) and not with_it.is_panes_own("kimi", [found])
        assert with_it.is_shared_server("zebra", found.process)
        assert not with_it.is_shared_server("codex", found.process)


@pytest.mark.parametrize("script", ["goose", "@sourcegraph/amp/dist/main.js", "kimi-code"])
@pytest.mark.processes
def test_a_harness_without_an_adapter_is_no_person(script, tmp_path):
    (path := tmp_path / script).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("echo started; read line")
    with subprocess.Popen(["/bin/sh", path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        found = KnownHarnesses(HARNESSES.values()).ancestry(child.pid)[0]
    assert not found.has_adapter and not may_be_a_person([found], "")


def test_a_new_harness_is_installed_and_checked(zebra, capsys):
    def doctor():
        [check] = [check for check in run_checks(DataFolder(zebra / "data")) if check.name == "zebra"]
        return check.status, check.detail

    assert doctor() == ("warning", "Zebra Code is here, but not connected.")
    assert Install().main("install", ["--json"]) == 0
    assert json.loads(capsys.readouterr().out)["harnesses"] == ["zebra"]
    assert doctor() == ("ok", "Zebra Code is connected.")
    (zebra / ".zebra/plugin").write_text("from an earlier version")
    assert doctor()[0] == "failed"


@pytest.mark.parametrize(
    ("arguments", "output"),
    [(["listen"], "listens in data"), (["listen", "--role", "night"], "listens at night"), (["hook"], "hooked")],
)
def test_a_new_harness_has_its_adapter_run(zebra, capsys, arguments, output):
    assert Adapter().main("adapter", [*arguments, "--harness", "Zebra"]) == 0
    assert capsys.readouterr().out == f"{output}\n"


def test_a_new_harness_has_its_prompt_and_its_calls_read(zebra):
    assert draft_on("% unsent", "zebra") == "unsent"
    assert draft_on("% unsent", "claude") == ""
    assert session_hints(SimpleNamespace(meta={"stripe": "s1"}), HARNESSES.values()) == {"session_id": "s1"}


def test_every_entry_point_exists():
    for spec in HARNESSES.values():
        for entry_point in filter(None, [spec.installer, spec.listen, spec.hook, *spec.roles.values()]):
            assert callable(load_entry_point(entry_point))


@pytest.mark.processes
def test_the_registry_imports_nothing_of_a_harness_but_its_spec():
    script = "import sys, adapters.harnesses; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "adapters.harnesses.codex" in modules
    assert not [name for name in modules if name.startswith("adapters.") and name.count(".") > 2]
    assert not {"dataclasses", "msgspec", "psutil"} & set(modules)
