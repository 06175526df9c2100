import json

import pytest

from adapters.harnesses.installing.user_files import read_settings
from mesh.client.folder import DataFolder
from transit_site.commands.connect.install import Install, Uninstall
from transit_site.commands.talk.checks import run_checks

TURNED_ON = "Turned on Copilot's `experimental` setting"
LEFT_TO_DO = "Run `transit install copilot` to turn it on"


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Copilot's folder, on a machine that has no other harness."""
    (home := tmp_path / "elsewhere").mkdir()
    for variable, folder in {"HOME": tmp_path, "PATH": tmp_path, "COPILOT_HOME": home}.items():
        monkeypatch.setenv(variable, str(folder))
    monkeypatch.setenv("TRANSIT_DATA_DIR", str(tmp_path / "data"))
    return home


@pytest.fixture
def run(capsys):
    def run(command, *arguments, status=0):
        assert command().main(command.__name__.lower(), list(arguments)) == status
        return "".join(capsys.readouterr())

    return run


def doctor(home):
    [check] = [check for check in run_checks(DataFolder(home.parent / "data")) if check.name == "copilot"]
    return check


def files_in(home):
    return {path.name: path.read_bytes() for path in home.iterdir()}


def is_experimental(home):
    return read_settings(home / "settings.json").get("experimental")


def test_a_bare_install_leaves_experimental_off_and_says_what_is_left_as_doctor_does(home, run):
    shown = run(Install)
    assert LEFT_TO_DO in shown and TURNED_ON not in shown
    assert (home / "extensions/transit/extension.mjs").is_file()
    assert not (home / "settings.json").exists()
    assert LEFT_TO_DO in json.loads(run(Install, "--json"))["notes"][0]
    assert doctor(home).status == "warning"
    assert LEFT_TO_DO in doctor(home).fix


@pytest.mark.parametrize(
    "settings", ['\ufeff{\r\n  // mine\r\n  "theme": "dim",\r\n}\r\n', '{"experimental": false /* not yet */}', ""]
)
def test_naming_it_turns_experimental_on_until_it_is_uninstalled(home, run, settings):
    (home / "settings.json").write_bytes(settings.encode())
    (home / "mcp-config.json").write_text('{\n  // my servers\n  "mcpServers": {"mine": {"command": "x"}}\n}\n')
    before = files_in(home)
    shown = run(Install, "Copilot")
    assert TURNED_ON in shown and LEFT_TO_DO not in shown
    assert list(read_settings(home / "mcp-config.json")["mcpServers"]) == ["mine", "transit"]
    assert "// my servers" in (home / "mcp-config.json").read_text()

    for again in ([], ["copilot"]):
        assert json.loads(run(Install, *again, "--json")) == {"changed": [], "harnesses": ["copilot"], "notes": []}
    assert is_experimental(home) is True
    assert doctor(home).status == "ok"
    run(Uninstall)
    assert files_in(home) == before


def test_experimental_stays_on_if_the_user_had_turned_it_on(home, run):
    (home / "settings.json").write_text('{"experimental": true}')
    assert "`experimental`" not in run(Install, "copilot")
    run(Uninstall, "copilot")
    assert files_in(home) == {"settings.json": b'{"experimental": true}'}


def test_experimental_is_put_back_in_a_file_that_copilot_has_rewritten(home, run):
    run(Install, "copilot")
    (home / "settings.json").write_text('{"theme": "dim", "experimental": true}')
    run(Install)
    run(Uninstall)
    assert read_settings(home / "settings.json") == {"theme": "dim"}


def test_experimental_that_the_user_has_turned_off_again_stays_off(home, run):
    run(Install, "copilot")
    (home / "settings.json").write_text('{"experimental": false}')
    assert LEFT_TO_DO in doctor(home).fix
    assert LEFT_TO_DO in run(Install)
    run(Uninstall)
    assert is_experimental(home) is False


def test_nothing_is_turned_on_or_said_to_be_when_a_file_is_damaged(home, run):
    (home / "mcp-config.json").write_text('{"mcpServers": ')
    shown = run(Install, "copilot", status=1)
    assert "mcp-config.json is not valid" in shown and TURNED_ON not in shown
    assert list(files_in(home)) == ["mcp-config.json"]


def test_doctor_tells_of_hooks_that_are_off(home, run):
    (home / "settings.json").write_text('{"disableAllHooks": true}')
    run(Install, "copilot")
    assert doctor(home).status == "failed"
    assert "Remove disableAllHooks" in doctor(home).fix
