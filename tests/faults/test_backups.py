import contextlib
import json
import signal
import sqlite3
import subprocess
import zipfile

import pytest

from tests.support.agents import status_of
from tests.support.basics import MANAGE, until
from tests.support.mesh import Mesh, Node


@pytest.fixture(scope="module")
def saved(ready_ledger):
    """A hub that was backed up while it ran, went on for a while, and was then lost."""
    with Mesh() as mesh:
        mesh.beta, mesh.backup = mesh.host("beta"), mesh.root / "hub.backup"
        mesh.ann, mesh.bob = mesh.hub.bare_agent("ann"), mesh.beta.bare_agent("bob")
        mesh.early = mesh.ann.send_message(to=mesh.bob.address, message="before the backup")["id"]
        assert mesh.bob.receive().id == mesh.early
        (mesh.hub.data / "attachments").mkdir(exist_ok=True)
        (mesh.hub.data / "attachments/att_1").write_bytes(b"attached")
        (mesh.hub.data / "hub-certificate.pem").write_text("the one that hosts pin")
        (mesh.hub.data / "config.toml").write_text("retention_days = 7\n")
        mesh.hub.cli("backup", mesh.backup, env={"TRANSIT_RETENTION_DAYS": "9"})  # The file's value is what it holds.
        mesh.cat = mesh.beta.bare_agent("cat")
        mesh.bob.claim_name(name="rob")
        mesh.ann.claim_name(name="anna")
        mesh.hub.kill()
        yield mesh


def spare(mesh, name):
    node = Node(mesh, name)
    node.command = mesh.hub.command
    return node


def altered(mesh, member, change):
    with zipfile.ZipFile(mesh.backup) as original, zipfile.ZipFile(path := mesh.root / "altered", "w") as copy:
        for name in original.namelist():
            copy.writestr(name, change(original.read(name)) if name == member else original.read(name))
    return path


def from_the_future(ledger):
    with contextlib.closing(sqlite3.connect(ledger)) as database, database:
        database.execute(
            "INSERT INTO django_migrations (app, name, applied) VALUES ('mesh', '9999_next', '2099-01-01')"
        )


def test_a_hub_restored_from_an_older_backup_and_its_daemons_converge(saved):
    spooled = saved.cat.send_message(to="ann@alpha", message="while the hub was lost")
    hub = spare(saved, "restored")
    hub.cli("restore", saved.backup)
    for name in ("secret.key", "hub-certificate.pem", "attachments/att_1", "config.toml"):
        assert (hub.data / name).read_bytes() == (saved.hub.data / name).read_bytes()
    hub.start()
    ann = hub.bare_session()
    assert ann.register(session_id=saved.ann.session_id, name="ann")["address"] == "ann@alpha"
    assert ann.receive().id == spooled["id"]
    until(lambda: status_of("rob@beta", ann) == status_of("cat@beta", ann) == "idle", "the roster")
    sent = [ann.send_message(to=name, message="welcome back")["id"] for name in ("rob@beta", "bob@beta")]
    assert [saved.bob.receive().id for _ in sent] == sent
    assert [entry["id"] for entry in saved.bob.read_inbox(after=0)["entries"]] == [saved.early, *sent]
    ann.claim_name(name="annie")
    assert saved.cat.send_message(to="annie@alpha", message="renames count again")["id"] == ann.receive().id
    hub.kill(signal.SIGTERM)


def test_a_backup_is_private_and_replaces_nothing_but_a_backup(saved):
    assert saved.backup.stat().st_mode & 0o777 == 0o600
    (notes := saved.root / "notes.txt").write_text("mine")
    assert "not a backup" in saved.hub.fails("backup", notes)
    assert notes.read_text() == "mine"


def test_a_restore_wants_an_empty_folder(saved):
    assert "not empty" in saved.beta.fails("restore", saved.backup)


def test_a_damaged_backup_is_refused_and_leaves_nothing(saved):
    damaged = bytearray(saved.backup.read_bytes())
    damaged[damaged.index(b"attachments/att_1") + 40] ^= 0xFF
    (saved.root / "damaged").write_bytes(damaged)
    hub = spare(saved, "unlucky")
    assert "damaged" in hub.fails("restore", saved.root / "damaged")
    assert [file.name for file in hub.data.iterdir()] == ["hub.lock"]


def test_a_backup_of_a_newer_version_is_refused(saved):
    def later_ledger(content):
        (ledger := saved.root / "later.sqlite3").write_bytes(content)
        from_the_future(ledger)
        return ledger.read_bytes()

    def later_format(content):
        return json.dumps(json.loads(content) | {"format": 2})

    for member, change in (("ledger.sqlite3", later_ledger), ("transit-backup.json", later_format)):
        assert "newer Transit" in spare(saved, "older").fails("restore", altered(saved, member, change))


def test_a_ledger_of_a_newer_version_is_refused(saved):
    hub = spare(saved, "downgraded")
    hub.cli("restore", saved.backup)
    from_the_future(hub.data / "ledger.sqlite3")
    assert "newer Transit" in hub.fails(*hub.command)
    assert "newer Transit" in hub.fails("host", "list")


def test_whatever_migrates_takes_a_backup_first(saved):
    hub = spare(saved, "upgraded")
    hub.cli("restore", saved.backup)
    subprocess.run([*MANAGE, "migrate", "sessions", "zero"], env=hub.env(), check=True)
    [by_hand] = (hub.data / "backups").iterdir()
    by_hand.unlink()
    hub.command = [*hub.command, "--no-daemon"]
    hub.start().kill()
    [backup] = (hub.data / "backups").iterdir()
    (earlier := spare(saved, "rolled-back")).cli("restore", backup)
    with contextlib.closing(sqlite3.connect(earlier.data / "ledger.sqlite3")) as ledger:
        assert not ledger.execute("SELECT 1 FROM django_migrations WHERE app = 'sessions'").fetchall()
        assert ledger.execute("SELECT 1 FROM mesh_message WHERE uid = ?", [saved.early]).fetchall()
