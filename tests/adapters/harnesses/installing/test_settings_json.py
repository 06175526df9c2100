"""The installers of Gemini CLI and Qwen Code."""

import json

import pytest

from adapters.harnesses.installing.user_files import read_settings
from mesh.client.folder import DataFolder
from transit_site.commands.connect.install import Install, Uninstall
from transit_site.commands.talk.checks import run_checks

USERS_OWN = """\ufeff{\r
  // my servers\r
  "mcpServers": {"mine": {"command": "x"}},\r
  "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "mine"}]}] /* keep */}\r
}\r
"""


@pytest.fixture(autouse=True)
def settings_files(tmp_path, monkeypatch):
    folders = {"HOME": "", "PATH": "", "TRANSIT_DATA_DIR": "data", "QWEN_HOME": "q", "GEMINI_CLI_HOME": "g"}
    for variable, folder in folders.items():
        monkeypatch.setenv(variable, str(tmp_path / folder))
    files = {"qwen": tmp_path / "q/settings.json", "gemini": tmp_path / "g/.gemini/settings.json"}
    for file in files.values():
        file.parent.mkdir(parents=True)
    return files


def doctor(tmp_path, harness):
    [check] = [check for check in run_checks(DataFolder(tmp_path / "data")) if check.name == harness]
    return check


@pytest.mark.parametrize("harness", ["qwen", "gemini"])
def test_the_users_settings_stay_and_come_back_to_the_byte(harness, settings_files, tmp_path):
    file = settings_files[harness]
    file.write_bytes(USERS_OWN.encode())
    assert doctor(tmp_path, harness).status == "warning"
    assert Install().main("install", [harness]) == 0
    settings = read_settings(file)
    assert list(settings["mcpServers"]) == ["mine", "transit"]
    assert ("TRANSIT_TMUX_WAKE" in settings["mcpServers"]["transit"]["env"]) == (harness == "gemini")
    assert [group["hooks"][0].get("name") for group in settings["hooks"]["SessionStart"]] == [None, "transit"]
    assert "// my servers" in file.read_text() and "/* keep */" in file.read_text()
    assert (file.parent / "skills/transit/SKILL.md").is_file()
    assert doctor(tmp_path, harness).status == "ok"

    assert Uninstall().main("uninstall", [harness]) == 0
    assert list(file.parent.iterdir()) == [file]
    assert file.read_bytes() == USERS_OWN.encode()


@pytest.mark.parametrize(
    ("harness", "settings", "named"),
    [
        ("qwen", {"disableAllHooks": True}, "disableAllHooks"),
        ("qwen", {"agents": {"crossSessionInbound": "hold"}}, "agents.crossSessionInbound"),
        ("qwen", {"agents": {"crossSessionMessaging": False}}, "agents.crossSessionMessaging"),
        ("qwen", {"general": {"chatRecording": False}, "agents": 7}, "general.chatRecording"),
        ("qwen", {"mcp": {"excluded": ["transit"]}}, "mcp.excluded"),
        ("gemini", {"mcp": {"allowed": ["mine"]}}, "mcp.allowed"),
        ("gemini", {"tools": {"sandbox": "docker"}}, "tools.sandbox"),
        ("gemini", {"hooksConfig": {"enabled": False}}, "hooksConfig.enabled"),
        ("gemini", {"hooksConfig": {"disabled": ["transit"]}}, "/hooks enable transit"),
    ],
)
def test_doctor_names_a_setting_that_is_in_the_way(harness, settings, named, settings_files, tmp_path):
    settings_files[harness].write_text(json.dumps(settings))
    Install().main("install", [harness])
    check = doctor(tmp_path, harness)
    assert check.status == "failed" and named in check.fix
