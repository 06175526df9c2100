import contextlib
import sqlite3

import pytest

from mesh.daemon.spool import database, schema
from mesh.protocol.sockets import frames, wire


@pytest.fixture
def first_version(tmp_path):
    """A spool as 0.1.0 left it, with a take-over that the hub has not heard of."""
    with contextlib.closing(sqlite3.connect(path := tmp_path / "spool.sqlite3", isolation_level=None)) as spool:
        schema.upgrade(spool, 0, to_version=1)
        spool.execute("INSERT INTO agents VALUES ('ag_1', 'dev', 'claim', 'pi', '/'), ('ag_2', 'job', 'env', '', '/')")
        spool.execute("INSERT INTO sessions VALUES ('pi', 'z', 'ag_1', 'dev', 0, 0), ('pi', 'a', 'ag_1', '', 0, 0)")
        for position, frame in enumerate(
            [wire.Send("tx_1", "dev@alpha", "bob@beta", "hi"), wire.Name(2, "spool_1", "ag_1", "dev", absorbs="ag_0")]
        ):
            spool.execute("INSERT INTO outbox VALUES (?, ?)", (position + 1, frames.encode(frame)))
    return path


def test_the_first_version_is_upgraded_with_all_that_it_held(first_version):
    with contextlib.closing(database._open(first_version)) as spool:
        assert spool.execute("PRAGMA user_version").fetchall() == [(schema.VERSION,)]
        assert spool.execute("SELECT id, session_id FROM agents").fetchall() == [("ag_1", "a"), ("ag_2", "")]
        assert spool.execute("SELECT * FROM ended").fetchall() == [("ag_0", "dev", "ag_1")]
        assert spool.execute("SELECT count(*) FROM sessions WHERE seen_at > 1e9").fetchall() == [(2,)]
        assert spool.execute("SELECT count(*) FROM outbox").fetchall() == [(2,)]


def test_an_upgrade_that_fails_part_way_changes_nothing(first_version, monkeypatch):
    monkeypatch.setattr(schema, "_STEPS", (schema._STEPS[0], schema._STEPS[1] + "SELECT broken;"))
    with pytest.raises(sqlite3.OperationalError):
        database._open(first_version)
    monkeypatch.undo()
    with contextlib.closing(sqlite3.connect(first_version)) as spool:
        assert spool.execute("PRAGMA user_version").fetchall() == [(1,)]
        assert len(spool.execute("SELECT * FROM agents").fetchone()) == 5
    database._open(first_version).close()
