import pytest

from adapters.harnesses import installer_for
from adapters.harnesses.installing.installation import install, outdated, uninstall
from adapters.harnesses.installing.installer import Launch
from adapters.harnesses.installing.user_files import read_settings
from mesh.client.folder import DataFolder


@pytest.mark.parametrize("harness", ["opencode", "kilo"])
@pytest.mark.parametrize("name", ["tui.json", "tui.jsonc"])
def test_the_users_own_plugins_and_comments_stay(harness, name, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (home := tmp_path / harness).mkdir()
    (home / name).write_text(text := '{\n  // mine\n  "plugin": ["./mine.js"],\n}\n')
    launch = Launch("/opt/transit", DataFolder(tmp_path / "data"))

    install(installer_for(harness), launch)
    mine, ours = read_settings(home / name)["plugin"]
    assert mine == "./mine.js"
    assert (home / ours).is_file()

    uninstall(installer_for(harness))
    assert {file.name: file.read_text() for file in home.iterdir()} == {name: text}


def test_kilo_and_opencode_are_installed_side_by_side_and_removed_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    launch = Launch("/opt/transit", DataFolder(tmp_path / "data"))
    for harness in ("opencode", "kilo"):
        install(installer_for(harness), launch)
        assert f'"harness": "{harness}"' in (tmp_path / harness / "transit/settings.js").read_text()

    uninstall(installer_for("opencode"))
    assert [folder.name for folder in tmp_path.iterdir()] == ["kilo"]
    assert outdated(installer_for("kilo"), launch) == []
