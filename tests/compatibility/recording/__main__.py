"""Records the fixtures of this version."""

import contextlib
import json
import os
import shutil
import sqlite3
import sys
import tempfile
import time
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import django

import tests.isolation  # noqa: F401
from mesh import __version__
from mesh.protocol.ids import timestamp
from tests.compatibility.comparison import MINTED
from tests.compatibility.recording.recorder import Recorder
from tests.compatibility.recording.script import perform
from tests.compatibility.recording.state import CONFIG, Story
from tests.compatibility.release import RELEASES, Release
from tests.compatibility.stage import Stage

# Long past, so that a test that reads the fixtures by the true clock fails from its first day.
_LONG_AGO = "2024-01-01T00:00:00Z"
_TRANSIENT = {"mesh_hostcall"}  # Its rows last only while their callers wait.


def store_state(release):
    stage = Stage(_LONG_AGO)
    stage.settings["TRANSIT_STALL_SECONDS"] = "0.5"
    stage.hub.data.mkdir()
    (stage.hub.data / "config.toml").write_text(CONFIG)
    with stage:
        facts = Story(stage).tell()
        stage.send_beta_to("http://hub.invalid")
        stage.do("backup backup.zip")
        stage.end_shell()
        _require_every_kind_of_row(stage.hub.data / "ledger.sqlite3")
        stored_at = timestamp(datetime.fromtimestamp(time.time() + stage.clock_shift, UTC))
        tokens = _tokens_in(stage.hub.data / "ledger.sqlite3") | _tokens_in(stage.beta.data / "spool.sqlite3")
        _write(release.manifest, {"stored_at": stored_at, "tokens": sorted(tokens)})
        shutil.copy(stage.root / "backup.zip", release.backup)
        _pack(stage.hub.data, release.hub)
        _pack(stage.beta.data, release.host)
        _require_no_path(release, stage.root)
    return facts


def record_transcript(release, facts):
    with Stage.on_folders(release) as stage, contextlib.closing(Recorder(stage)) as recorder:
        perform(recorder, facts)
        release.transcript.write_text("".join(json.dumps(step, ensure_ascii=False) + "\n" for step in recorder.steps))
        _require_no_path(release, stage.root)


def _require_every_kind_of_row(ledger):
    from django.apps import apps

    with contextlib.closing(sqlite3.connect(ledger)) as database:

        def values(table, column):
            return {value for (value,) in database.execute(f"SELECT {column} FROM {table}")}

        missing = []
        for model in apps.get_app_config("mesh").get_models():
            if (table := model._meta.db_table) in _TRANSIENT:
                continue
            missing += [] if values(table, "1") else [table]
            for field in model._meta.concrete_fields:
                if field.name in ("kind", "state") and field.choices and table != "mesh_attempt":
                    missing += [f"{table}.{kind}" for kind in dict(field.choices).keys() - values(table, field.name)]
    assert not missing, f"Have state.py make these too: {missing}"


def _tokens_in(database):
    with contextlib.closing(sqlite3.connect(database)) as opened:
        tables = [name for (name,) in opened.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        rows = [
            repr(row) for table in tables if "django" not in table for row in opened.execute(f"SELECT * FROM {table}")
        ]
    return {token for token in MINTED.findall(" ".join(rows)) if not token.endswith("Z")}


def _pack(folder, archive):
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and not path.name.endswith((".lock", "-shm")):
                packed.write(path, path.relative_to(folder))


def _require_no_path(release, root):
    contents = [file.read_bytes() for file in release.folder.iterdir()]
    for archive in release.folder.glob("*.zip"):
        with zipfile.ZipFile(archive) as opened:
            contents += map(opened.read, opened.namelist())
    for path in (root.name, Path.cwd(), sys.prefix, Path.home()):
        assert not any(os.fsencode(path) in content for content in contents), f"A fixture holds {path}"


def _write(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def main():
    if (folder := RELEASES / __version__).exists():
        sys.exit(f"{__version__} has its fixtures. Set the next version; or delete {folder}, if it was never released.")
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from tests.compatibility.interface import describe_interface

    with tempfile.TemporaryDirectory() as workplace:
        draft = Release(Path(workplace))
        _write(draft.interface, describe_interface())
        record_transcript(draft, store_state(draft))
        folder.mkdir(parents=True)
        for file in draft.folder.iterdir():
            shutil.copyfile(file, folder / file.name)
    print(f"Recorded {folder}")


if __name__ == "__main__":
    main()
