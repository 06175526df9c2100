import asyncio
import contextlib
import signal
import sqlite3

import pytest

from mesh.daemon.spool.database import Spool
from mesh.daemon.spool.schema import VERSION
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import frames, wire
from tests.support.basics import until


def problems_on_opening(path):
    async def opened():
        return Spool(path).problems()

    return asyncio.run(opened())


def execute(path, sql, *values):
    with contextlib.closing(sqlite3.connect(path)) as spool, spool:
        spool.execute(sql, values)


@pytest.fixture
def spool(tmp_path):
    """One that no process has open, with a message in it."""
    problems_on_opening(tmp_path / "made")
    execute(tmp_path / "made", "VACUUM INTO ?", str(path := tmp_path / "spool.sqlite3"))
    execute(path, "INSERT INTO outbox VALUES (1, ?)", frames.encode(wire.Send("tx_1", "a@b", "c@d", "precious")))
    return path


@pytest.mark.parametrize(
    "damage",
    [
        lambda sound: b"not a database" + sound[14:],
        lambda sound: sound[:4096] + b"\xff" * 4096 + sound[8192:],
        lambda sound: sound[:-4096],
        lambda sound: sound.replace(b'"body":', b'"body"\0'),
        lambda sound: sound.replace(b"outbox", b"outbux"),
    ],
    ids=["header", "page", "cut short", "message", "table"],
)
def test_a_damaged_spool_is_set_aside_whole_and_reported(spool, damage):
    spool.write_bytes(damage(spool.read_bytes()))
    [problem] = problems_on_opening(spool)
    [aside] = spool.parent.glob("*.damaged-*[0-9]")
    assert str(aside) in problem
    assert b"precious" in aside.read_bytes()


def test_a_log_that_has_lost_its_spool_is_kept(spool):
    spool.write_bytes(b"")
    spool.with_name("spool.sqlite3-wal").write_bytes(b"precious")
    assert problems_on_opening(spool)
    assert [log.read_bytes() for log in spool.parent.glob("*.damaged-*-wal")] == [b"precious"]


def test_a_sound_spool_stays(spool):
    assert problems_on_opening(spool) == []


def test_a_spool_of_a_newer_version_is_refused_and_left_alone(spool):
    execute(spool, f"PRAGMA user_version={VERSION + 1}")
    before = spool.read_bytes()
    with pytest.raises(TransitError, match="newer Transit"):
        problems_on_opening(spool)
    assert spool.read_bytes() == before


def test_a_host_whose_spool_was_damaged_says_so_and_its_agent_gets_its_mail(mesh):
    ann, bob = mesh.hub.bare_agent(), mesh.beta.bare_agent("bob")
    mesh.beta.kill(signal.SIGTERM)
    sent = ann.send_message(to=bob.address, message="meanwhile")
    for file in mesh.beta.data.glob("spool.sqlite3*"):
        file.write_bytes(b"garbage" * 1000)
    mesh.beta.start()
    assert bob.register(name="bob")["address"] == "bob@beta"
    assert bob.receive().id == sent["id"]
    assert "damaged" in mesh.beta.cli("status")["problems"][0]


def test_a_body_that_the_hub_has_leaves_nothing_on_the_host(mesh):
    ann, bob = mesh.hub.bare_agent(), mesh.beta.bare_agent()
    assert bob.send_message(to=ann.address, message="burn after sending")
    files = list(mesh.beta.data.glob("spool.sqlite3*"))
    until(lambda: not any(b"burn after" in file.read_bytes() for file in files), "the body to go")
