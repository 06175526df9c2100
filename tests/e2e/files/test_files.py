"""`send_message(files)` and `save_attachment`, through real daemons."""

import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.chaos.proxy import Proxy
from tests.support.basics import until, uuid7

MIB = 2**20
SETTINGS = {"TRANSIT_ATTACHMENT_BYTES": str(2 * MIB), "TRANSIT_ATTACHMENT_QUOTA_BYTES": str(3 * MIB)}
CONTENT = random.Random(1).randbytes(MIB + 1)


def at_work(node, folder):
    folder.mkdir()
    session = node.bare_agent(cwd=str(folder))
    session.folder = folder
    return session


@pytest.fixture
def ann(mesh, tmp_path):
    ann = at_work(mesh.hub, tmp_path / "ann")
    (ann.folder / "run.log").write_bytes(CONTENT)
    return ann


@pytest.fixture
def bob(mesh, tmp_path):
    return at_work(mesh.beta, tmp_path / "bob")


def hand_over(sender, reader, *files):
    sent = sender.send_message(to=reader.address, message="see this", files=files)
    return [file["attachment_id"] for file in reader.read_message(id=sent["id"])["files"]]


def test_files_cross_in_their_order_under_names_that_nothing_acts_on(ann, bob):
    names = ["run.log", "$(a b)\n.test.js", "é" * 125 + ".md"]
    for name in names[1:]:
        (ann.folder / name).touch()
    (ann.folder / "run.log").chmod(0o755)
    ids = hand_over(ann, bob, *names)
    with ThreadPoolExecutor(6) as threads:
        saved = list(threads.map(lambda id: bob.save_attachment(attachment_id=id), ids * 2))
    paths = [Path(each["path"]) for each in saved[:3]]
    assert saved[:3] == saved[3:] and saved[0]["size"] == len(CONTENT)
    ends = ["run.log", "__a_b__.test_.js", "é" * 98 + ".md"]
    assert [path.name for path in paths] == [f"{id}-{end}" for id, end in zip(ids, ends, strict=True)]
    assert paths[0].read_bytes() == CONTENT and not paths[0].stat().st_mode & 0o111
    assert set((bob.folder / ".transit-files").iterdir()) == {*paths, bob.folder / ".transit-files/.gitignore"}
    paths[0].write_text("edited")
    assert bob.save_attachment(attachment_id=ids[0]) == saved[0] and paths[0].read_text() == "edited"


@pytest.mark.parametrize("link", [".transit-files", ".transit-files/.gitignore", ".transit-files/{}-run.log"])
def test_nothing_is_saved_through_a_link(ann, bob, tmp_path, link):
    [id] = hand_over(ann, bob, "run.log")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (path := bob.folder / link.format(id)).parent.mkdir(exist_ok=True)
    path.symlink_to(elsewhere / "file" if "/" in link else elsewhere)
    assert bob.refusal("save_attachment", attachment_id=id) == "forbidden"
    assert not list(elsewhere.iterdir())


def test_damaged_bytes_are_not_saved(mesh, ann, bob):
    [id] = hand_over(ann, bob, "run.log")
    (mesh.hub.data / "attachments" / id).write_bytes(bytes(len(CONTENT)))
    assert bob.refusal("save_attachment", attachment_id=id) == "checksum_mismatch"
    assert [path.name for path in (bob.folder / ".transit-files").iterdir()] == [".gitignore"]


def test_a_refused_send_uses_up_neither_its_key_nor_the_quota(ann, bob):
    (ann.folder / "large").write_bytes(bytes(2 * MIB + 1))
    for _ in range(3):
        send = {"message": "m", "message_id": uuid7()}
        assert ann.refusal("send_message", to="nobody@beta", files=["run.log"], **send) == "no_route"
        assert ann.refusal("send_message", to=bob.address, files=["run.log", "large"], **send) == "body_too_large"
    ann.send_message(to=bob.address, files=["run.log"], **send)
    [entry] = bob.read_inbox(after=0)["entries"]
    assert Path(bob.save_attachment(attachment_id=entry["attachments"][0])["path"]).read_bytes() == CONTENT


def test_a_puller_sends_from_where_it_calls_and_only_the_fleet_has_files(mesh, ann, bob):
    mesh.hub.bare_session(name="puller", cwd=str(bob.folder)).whoami()
    [id] = hand_over(mesh.hub.bare_session(name="puller", cwd=str(ann.folder)), bob, "run.log")
    for caller in (mesh.guest("--contact", bob.address), mesh.hub.bare_session(as_operator=True, cwd=str(ann.folder))):
        assert caller.refusal("send_message", to=bob.address, message="m", files=["run.log"]) == "forbidden"
        assert caller.refusal("save_attachment", attachment_id=id) == "forbidden"


def test_an_upload_holds_up_nothing_and_a_retry_outlasts_the_files_the_link_and_the_daemon(mesh, bob, tmp_path):
    proxy = Proxy(urlsplit(mesh.url).port)
    gamma = mesh.host("gamma", url=proxy.url)
    cat = at_work(gamma, tmp_path / "cat")
    (cat.folder / "run.log").write_bytes(CONTENT)
    send = {"to": bob.address, "message": "the log", "files": ["run.log"], "message_id": uuid7()}
    proxy.throttle(64_000)
    with ThreadPoolExecutor(2) as threads:
        tries = [threads.submit(cat.send_message, **send) for _ in range(2)]
        until(lambda: proxy.slowed_bytes > 8000, "the upload")
        cat.send_message(to=bob.address, message="meanwhile")
        with (cat.folder / "run.log").open("ab") as log:
            log.write(b"a later line")
        proxy.mend()
    [first] = {each.result()["id"] for each in tries}
    assert [got.body for got in bob.expect(2)] == ["meanwhile", "the log"]

    gamma.kill()
    proxy.cut()
    gamma.start()
    cat.register(cwd=str(cat.folder))
    assert cat.refusal("send_message", **send | {"message_id": uuid7()}) == "hub_unavailable"
    (cat.folder / "run.log").unlink()
    assert cat.send_message(**send)["id"] == first
    for other in ({"files": ["other.log"]}, {"files": []}, {"message": "other"}):
        assert cat.refusal("send_message", **send | other) == "idempotency_conflict"
    proxy.close()
