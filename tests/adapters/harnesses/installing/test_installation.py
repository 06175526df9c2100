import codecs
import json
import os
import shutil
import tomllib

import pytest

from adapters.harnesses.installing.installation import RECEIPT, install, outdated, uninstall
from adapters.harnesses.installing.installer import Installer, Item, Launch, OwnFile, Value
from adapters.harnesses.installing.user_files import LARGEST_FILE, UserFile, read_settings
from mesh.client.folder import DataFolder
from mesh.protocol.errors import TransitError


class Example(Installer):
    def __init__(self, home):
        self.folder = home
        self.json, self.toml, self.plugin = home / "settings.json", home / "config.toml", home / "plugin/bin/run"
        self.version, self.rule = 1, "transit_*"

    def home(self):
        return self.folder

    def parts(self, launch):
        server = {"command": f"/opt/v{self.version}/transit", "args": ["mcp"], "env": launch.environment}
        return [
            OwnFile(self.plugin, f"#!/bin/sh\n# version {self.version}\n"),
            Value(self.json, ("servers", "transit"), server),
            Item(self.json, ("permissions", "allow"), self.rule),
            Value(self.json, ("inbound",), "accept", is_shared=True),
            Value(self.toml, ("servers", "transit"), server),
        ]


@pytest.fixture
def harness(tmp_path):
    (tmp_path / "home/.example").mkdir(parents=True)
    return Example(tmp_path / "home/.example")


@pytest.fixture
def launch(tmp_path):
    return Launch("/opt/transit", DataFolder(tmp_path / 'données "x" \\ $y'))


def snapshot(folder):
    return {path: (path.is_file() and path.read_bytes(), path.lstat().st_mode) for path in folder.rglob("*")}


def test_a_fresh_home_is_left_empty_again(tmp_path, launch):
    harness = Example(tmp_path / ".config/example")
    changed = install(harness, launch)
    assert set(changed) == {harness.plugin, harness.json, harness.toml, harness.folder / RECEIPT}
    assert json.loads(harness.json.read_text())["servers"]["transit"]["env"] == launch.environment
    assert tomllib.loads(harness.toml.read_text())["servers"]["transit"]["env"] == launch.environment
    assert install(harness, launch) == outdated(harness, launch) == []
    assert set(uninstall(harness)) == set(changed)
    assert list(tmp_path.iterdir()) == uninstall(harness) == []


JSON_FILES = [
    "",
    " \n",
    "{}",
    "{ }\n",
    "// nothing yet",
    '{"theme":"dark","permissions":{"allow":["ls"]}}',
    '// mine\n{\n\t"url": "http://x/*y*/", // why\n\t"permissions": {"allow": [/* none */]},\n\t/* end */\n}\n',
    '{\n  "servers": null,\n  "inbound": "hold"\n}',
    '{\n  "servers": {\n    "transit": { "url": "http://old" /* by hand */ }\n  }\n}\n',
    '{"permissions": {"allow": ["transit_*"]}, "inbound": "accept"}',
    '{"servers": {"a": 1}, "servers": {"b": 2}}',
]
TOML_FILES = [
    "",
    "# nothing yet",
    "model = 'm'   # mine\n\n[servers.other]\ncommand = 'x'\n\n# about profiles\n[[profiles]]\nname = 'a'",
    "servers.other = { command = 'x' }\nwhen = 2020-01-01\n",
    "servers = { other = { command = 'x' } }\n",
    "servers = {}\n",
    "[servers]\n",
    "[servers.a]\nx = 1\n[ui]\ny = nan\n[servers.b]\nx = 2\n",
    "[servers.transit] # by hand\nurl = 'http://old'\n\n# about the UI\n[ui]\ny = 1\n",
    "servers.transit = { url = 'http://old' }\n",
    "servers.transit.url = 'http://old'\nservers.transit.on = true\n",
    "notes = '''\n[servers.transit]\n'''\n",
]
SAVED_AS = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "mixed": lambda text: text.replace("\n", "\r\n", 1).encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
}
FILES = [("json", text) for text in JSON_FILES] + [("toml", text) for text in TOML_FILES]


@pytest.mark.parametrize(
    ("kind", "text", "saved_as"),
    [(*file, "plain") for file in FILES]
    + [(*file, saved_as) for file in FILES if "mine" in file[1] or not file[1] for saved_as in [*SAVED_AS][1:]],
)
def test_uninstall_gives_back_every_byte_even_after_an_upgrade(harness, launch, kind, text, saved_as):
    path = getattr(harness, kind)
    path.write_bytes(SAVED_AS[saved_as](text))
    path.chmod(0o640)
    before = snapshot(harness.folder)
    install(harness, launch)
    assert read_settings(path)["servers"]["transit"].keys() == {"command", "args", "env"}
    assert path.stat().st_mode & 0o777 == 0o640
    assert install(harness, launch) == []
    harness.version = 2
    assert path in outdated(harness, launch)
    install(harness, launch)
    assert read_settings(path)["servers"]["transit"]["command"] == "/opt/v2/transit"
    uninstall(harness)
    assert snapshot(harness.folder) == before


@pytest.mark.parametrize(("kind", "text"), FILES)
def test_what_the_user_wrote_since_survives_uninstall(harness, launch, kind, text):
    path, comment = getattr(harness, kind), {"json": "// later\n", "toml": "# later\n"}[kind]
    path.write_text(text)
    before = {key: value for key, value in read_settings(path).items() if value is not None}
    install(harness, launch)
    path.write_text(f"{comment}{path.read_text()}\n{comment}")
    uninstall(harness)
    assert repr(sorted(read_settings(path).items())) == repr(sorted(before.items()))
    assert path.read_text().count(comment) == 2


def test_new_lines_follow_the_style_of_the_file(harness, launch):
    harness.json.write_bytes(codecs.BOM_UTF8 + b'{\r\n\t"permissions": {\r\n\t\t"allow": ["ls"] // mine\r\n\t}\r\n}')
    install(harness, launch)
    saved = harness.json.read_bytes()
    assert saved.startswith(codecs.BOM_UTF8 + b'{\r\n\t"permissions": {\r\n\t\t"allow": ["ls", "transit_*"] // mine')
    assert saved.endswith(b'\t},\r\n\t"inbound": "accept"\r\n}')
    assert saved.count(b"\n") == saved.count(b"\r\n")


def test_a_table_added_below_ours_keeps_its_comment(harness, launch):
    harness.toml.write_text("a = 1\n")
    install(harness, launch)
    later = "\n# about the UI\n[ui]\ny = 1\n"
    harness.toml.write_text(harness.toml.read_text() + later)
    uninstall(harness)
    assert harness.toml.read_text() == "a = 1\n" + later


def test_the_users_own_changes_to_our_entries_are_respected(harness, launch):
    install(harness, launch)
    settings = read_settings(harness.json)
    settings["servers"]["transit"]["timeout"] = 5
    settings["servers"]["transit"]["env"]["MINE"] = "1"
    settings["permissions"]["allow"].append("ls")
    harness.json.write_text(json.dumps(settings))
    assert install(harness, launch) == []
    harness.version = 2
    install(harness, launch)
    server = read_settings(harness.json)["servers"]["transit"]
    assert (server["command"], server["timeout"], server["env"]["MINE"]) == ("/opt/v2/transit", 5, "1")
    harness.json.write_text(json.dumps(read_settings(harness.json) | {"inbound": "hold"}))
    uninstall(harness)
    assert read_settings(harness.json) == {"permissions": {"allow": ["ls"]}, "inbound": "hold"}


def test_an_upgrade_takes_out_what_it_no_longer_needs(harness, launch):
    install(harness, launch)
    old_plugin, harness.plugin, harness.rule = harness.plugin, harness.folder / "other/run", "transit__*"
    install(harness, launch)
    assert not old_plugin.parent.exists()
    assert read_settings(harness.json)["permissions"]["allow"] == ["transit__*"]


def test_a_damaged_plugin_is_noticed_and_mended(harness, launch):
    install(harness, launch)
    for damage in (harness.plugin.unlink, lambda: harness.plugin.write_text("x")):
        damage()
        assert outdated(harness, launch) == [harness.plugin]
        assert harness.plugin in install(harness, launch)
        assert outdated(harness, launch) == []
    uninstall(harness)
    assert list(harness.folder.iterdir()) == []


def test_a_file_that_a_plugin_replaced_comes_back(harness, launch):
    harness.plugin.parent.mkdir(parents=True)
    harness.plugin.write_text("mine")
    install(harness, launch)
    uninstall(harness)
    assert harness.plugin.read_text() == "mine"


@pytest.mark.parametrize("target_exists", [True, False])
def test_a_symlinked_dotfile_stays_a_link(harness, launch, tmp_path, target_exists):
    target = tmp_path / "dotfile"
    if target_exists:
        target.write_text("{}\n")
    harness.json.symlink_to("../../dotfile")
    before = snapshot(tmp_path)
    install(harness, launch)
    assert harness.json.is_symlink()
    assert "transit" in target.read_text()
    uninstall(harness)
    assert snapshot(tmp_path) == before


def test_a_copied_home_undoes_only_its_own_files(harness, launch, tmp_path):
    install(harness, launch)
    copy = Example(shutil.copytree(harness.folder, tmp_path / "copy"))
    uninstall(copy)
    assert list(copy.folder.iterdir()) == outdated(harness, launch) == []


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        ("json", b'{\n"a": 1\n"b": 2}', "line 3"),
        ("json", b'{"a": 1} /* open', "not valid JSON"),
        ("json", b"[]", "one object"),
        ("json", b'{"servers": []}', "`servers`"),
        ("json", b'{"permissions": {"allow": "all"}}', "`permissions.allow` that is not a list"),
        ("json", b'{"a": "caf\xe9"}', "UTF-8"),
        pytest.param("json", b"[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("json", b" " * (LARGEST_FILE + 1), "larger than 4 MiB", id="large"),
        ("toml", b"[servers", "not valid TOML"),
    ],
)
def test_a_file_that_cannot_be_edited_is_named_and_nothing_is_written(harness, launch, kind, content, cause):
    getattr(harness, kind).write_bytes(content)
    before = snapshot(harness.folder)
    with pytest.raises(TransitError, match=cause) as refusal:
        install(harness, launch)
    assert str(getattr(harness, kind)) in refusal.value.message
    assert snapshot(harness.folder) == before


def test_a_pipe_is_refused_instead_of_read(harness, launch):
    os.mkfifo(harness.json)
    with pytest.raises(TransitError, match="not a plain file"):
        install(harness, launch)


def test_a_failed_write_takes_back_the_earlier_ones(harness, launch, tmp_path):
    harness.json.write_text("{}")
    harness.toml.symlink_to(tmp_path / ("x" * 250))  # leaves no room for the name of a draft
    with pytest.raises(TransitError, match=r"Cannot write .*config\.toml"):
        install(harness, launch)
    assert harness.json.read_text() == "{}"
    assert sorted(harness.folder.iterdir()) == [harness.toml, harness.json]


def test_a_change_by_another_program_is_not_overwritten(harness):
    file = UserFile(harness.json)
    file.put(("a",), 1)
    harness.json.write_text('{"b": 2}')
    with pytest.raises(TransitError, match="Another program"):
        file.save()
    assert read_settings(harness.json) == {"b": 2}
