"""What a restore changes in the ledger that it loads. tests/faults/test_backups.py has the commands."""

import contextlib
import sqlite3

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from mesh.ledger.db import snapshot

pytestmark = pytest.mark.skipif(connection.vendor != "sqlite", reason="on PostgreSQL a restore needs an empty database")


@pytest.fixture
def restored(tmp_path, django_db_blocker, monkeypatch):
    """Restores a backup that holds one busy agent, and gives that agent's row."""
    backup, ledger = tmp_path / "backup.sqlite3", tmp_path / "ledger.sqlite3"

    def restore(migration, **fields):
        with django_db_blocker.unblock(), monkeypatch.context() as patch:
            with snapshot._opened(backup) as file:
                apps = MigrationExecutor(file).migrate([("mesh", migration)]).apps
                hosts, agents = (apps.get_model("mesh", name).objects.using(file.alias) for name in ("Host", "Agent"))
                host = hosts.create(uid="host_1", name="beta", link="link_1")
                agents.create(uid="ag_1", host=host, address="bob@beta", status="busy", push=True, **fields)
            patch.setitem(connection.settings_dict, "NAME", ledger)
            snapshot.load_snapshot(backup)
        with contextlib.closing(sqlite3.connect(ledger)) as database:
            database.row_factory = sqlite3.Row
            return database.execute("SELECT * FROM mesh_agent").fetchone()

    return restore


def test_an_agent_that_was_blocked_is_offline_and_needs_no_attention(restored):
    agent = restored("0016_search", attention="blocked", detail="Bash")
    assert [agent[column] for column in ("status", "push", "attention", "detail")] == ["offline", False, "", ""]


def test_an_agent_in_a_backup_of_the_first_release_is_offline(restored):
    agent = restored("0002_search")
    assert (agent["status"], agent["push"]) == ("offline", False)
