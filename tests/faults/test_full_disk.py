import contextlib
import shutil
import subprocess

import pytest

from tests.support.agents import Refused
from tests.support.basics import until, uuid7
from tests.support.mesh import Mesh

LONG = "x" * 60_000


@contextlib.contextmanager
def small_disk(folder):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs mount, and the right to mount a tmpfs")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def filled(folder):
    with contextlib.suppress(OSError), (folder / "ballast").open("wb", buffering=0) as ballast:
        while True:
            ballast.write(bytes(4096))
    try:
        yield
    finally:
        (folder / "ballast").unlink()


def send_until_refused(sender, to):
    """Files may have room left inside them. Gives the ids that were accepted, the refusal and its key."""
    accepted = []
    for _ in range(200):
        key = uuid7()
        try:
            accepted.append(sender.send_message(to=to, message=LONG, message_id=key)["id"])
        except Refused as refused:
            return accepted, refused.code, key
    raise AssertionError("a full disk took everything")


@pytest.fixture(scope="module")
def cramped(ready_ledger):
    mesh = Mesh()
    with contextlib.ExitStack() as stack:
        stack.push(mesh)
        for folder in ("alpha", "beta"):
            stack.enter_context(small_disk(mesh.root / folder))
        mesh.__enter__()
        mesh.beta = mesh.host("beta")
        yield mesh


def test_a_hub_with_a_full_disk_acknowledges_nothing_and_recovers_without_a_restart(cramped):
    ann, bob = cramped.hub.bare_agent(), cramped.beta.bare_agent()
    guest, source = cramped.guest("--contact", ann.address), cramped.source(ann.address)
    with filled(cramped.hub.data):
        accepted, code, key = send_until_refused(guest, ann.address)
        assert code == "storage_full"
        assert source.send(content=LONG)[0] == 503
        waiting = bob.send_message(to=ann.address, message=LONG)
        assert waiting["status"] == "spooled"
    accepted += [waiting["id"], guest.send_message(to=ann.address, message=LONG, message_id=key)["id"]]
    assert {ann.receive().id for _ in accepted} == set(accepted)
    assert sorted(row["id"] for row in cramped.ledger(ann.address)) == sorted(accepted)


def test_a_host_with_a_full_disk_acknowledges_nothing_and_recovers_without_a_restart(cramped):
    ann, bob = cramped.hub.bare_agent(), cramped.beta.bare_agent()
    with filled(cramped.beta.data):
        accepted, code, key = send_until_refused(bob, ann.address)
        assert code == "storage_full"
        assert ann.send_message(to=bob.address, message="receiving needs no disk")["id"] == bob.receive().id
    accepted.append(bob.send_message(to=ann.address, message=LONG, message_id=key)["id"])
    assert [ann.receive().id for _ in accepted] == accepted
    until(lambda: bob.call("status", {})["structuredContent"]["spool"] == 0, "the spool to drain")
    assert len(cramped.ledger(ann.address)) == len(accepted)
