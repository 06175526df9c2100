import os
import subprocess
import tomllib

import pytest

from adapters.harnesses import installable, installer_for
from adapters.harnesses.installing import installation
from adapters.harnesses.installing.installer import Launch
from mesh.client.folder import DataFolder
from tests.support.basics import MANAGE
from transit_site.commands.talk.checks import run_checks

pytestmark = pytest.mark.processes


def test_the_harnesses_found_are_connected_once_and_disconnected_without_a_trace(machine):
    machine.program("pi")
    settings = machine.write(".claude/settings.json", '\ufeff{\r\n  // mine\r\n  "model": "m",\r\n}\r\n')
    before = machine.files()
    made = machine.json("install")
    assert made["harnesses"] == ["claude", "pi"]
    after = machine.files()
    assert set(made["changed"]) == {str(path) for path, content in after.items() if content != before.get(path, False)}
    assert str(settings) in made["changed"]
    assert machine.json("install")["changed"] == []
    assert set(machine.json("uninstall")["changed"]) == set(made["changed"])
    assert machine.files() == before


def test_every_harness_can_be_named_however_it_is_typed(machine):
    shown = machine.run("install", " Claude,PI", "omp", "OpenCode", "codex", *installable()).stdout
    assert shown.count(": connected.") == len(installable())
    assert f"wrote   {machine.home}/.pi/agent/extensions/transit/ (" in shown
    assert machine.json("uninstall")["harnesses"] == installable()
    assert machine.files() == {}


def test_a_damaged_file_is_named_and_does_not_stop_the_other_harnesses(machine):
    damaged = machine.write(".claude/settings.json", '{"model": ')
    failure = machine.json("install", "claude", "codex", status=1)
    assert str(damaged) in failure["error"]["message"]
    assert list(damaged.parent.iterdir()) == [damaged]
    assert damaged.read_text() == '{"model": '
    assert str(machine.home / ".codex/config.toml") in failure["changed"]


def test_what_is_installed_needs_no_path_and_knows_the_data_folder(machine):
    machine.json("install", "codex", TRANSIT_DATA_DIR="relative")
    server = tomllib.loads((machine.home / ".codex/config.toml").read_text())["mcp_servers"]["transit"]
    assert server["env"] == {"TRANSIT_DATA_DIR": str(machine.root / "relative")}
    command = [server["command"], *server["args"], "--help"]
    for shell in ({}, machine.another_pythons_variables()):
        assert b"transit mcp" in subprocess.check_output(command, env=shell, cwd=machine.root)


@pytest.mark.parametrize("name", installable())
def test_what_an_earlier_version_installed_is_recognised_upgraded_and_removed(machine, monkeypatch, name):
    def doctor():
        [check] = [check for check in run_checks(DataFolder(machine.data)) if check.name == name]
        return check.status

    monkeypatch.setattr(os, "environ", machine.env)
    with monkeypatch.context() as earlier:
        earlier.setattr(Launch, "command", lambda launch, *arguments: [launch.program, *arguments])
        installation.install(installer_for(name), Launch.current())
    assert doctor() == "warning"
    installation.install(installer_for(name), Launch.current())
    assert doctor() == "ok"
    installation.uninstall(installer_for(name))
    assert machine.files() == {}


def test_an_unknown_harness_is_wrong_usage_and_nothing_is_installed(machine):
    assert "choose from claude" in machine.json("install", "pi", "emacs", status=2)["error"]["message"]
    assert "Found no agent harness" in machine.run("install").stdout
    assert machine.files() == {}


def test_the_commands_start_without_django_and_are_management_commands_too(machine):
    subprocess.run([*MANAGE, "install", "pi"], env=machine.env, check=True)
    assert machine.json("install", "pi")["changed"] == []
    for command in (["uninstall"], ["doctor"], ["service", "uninstall"]):
        imports = machine.run(*command, PYTHONPROFILEIMPORTTIME="1").stderr
        assert "adapters.harnesses.installing.installer" in imports and "django" not in imports
