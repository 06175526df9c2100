import pytest

from adapters.harnesses import installer_for
from adapters.harnesses.installing.installation import install, uninstall
from adapters.harnesses.installing.installer import Launch
from adapters.harnesses.installing.user_files import read_settings
from mesh.client.folder import DataFolder


@pytest.mark.parametrize("name", ["tui.json", "tui.jsonc"])
def test_the_users_own_plugins_and_comments_stay(name, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (home := tmp_path / "opencode").mkdir()
    (home / name).write_text(text := '{\n  // mine\n  "plugin": ["./mine.js"],\n}\n')
    launch = Launch("/opt/transit", DataFolder(tmp_path / "data"))

    install(installer_for("opencode"), launch)
    mine, ours = read_settings(home / name)["plugin"]
    assert mine == "./mine.js"
    assert (home / ours).is_file()

    uninstall(installer_for("opencode"))
    assert {file.name: file.read_text() for file in home.iterdir()} == {name: text}
