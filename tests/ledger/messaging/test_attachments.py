import time
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.db.models import F

from mesh.ledger.agents.callers import Caller
from mesh.ledger.delivery.rendering import entry_of, render_envelope
from mesh.ledger.membership import guests, names
from mesh.ledger.messaging.attachments import access, tickets
from mesh.models import Attachment, Delivery
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_key
from tests.support.guest_cast import add_guest, attach, declare
from tests.support.statements import statements

ZEROS = "0" * 64


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("résumé 2.pdf", "résumé 2.pdf"),
        ("../../.ssh/authorized_keys", "authorized_keys"),
        ("C:\\Users\\me\\notes.txt", "notes.txt"),
        ("a\r\nSet-Cookie: b", "a Set-Cookie: b"),
        ("photo\u202egnp.exe", "photognp.exe"),
    ],
)
def test_a_file_name_is_only_a_name(ann, typed, kept):
    assert ann.download_attachment(attachment_id=attach(ann, filename=typed))["filename"] == kept


@pytest.mark.parametrize(
    "wrong",
    [
        *({"filename": name} for name in ("..", "folder/", " ", "x" * 256)),
        *({"sha256": digits} for digits in ("abc", "g" * 64)),
        {"size": -1},
        {"content_type": "text/html\r\nX: y"},
    ],
)
def test_a_wrong_description_is_refused(ann, wrong):
    assert ann.refusal("upload_attachment", **{"filename": "f", "size": 1, "sha256": ZEROS} | wrong) == (
        "invalid_argument"
    )


def test_a_checksum_may_be_in_capitals(ann):
    assert Attachment.objects.get(uid=declare(ann, sha256="AB" * 32)).sha256 == "ab" * 32


def test_the_quota_counts_uploads_that_may_still_come(ann, bob, settings):
    settings.TRANSIT = settings.TRANSIT | {"attachment_quota_bytes": 10}
    attach(ann, b"1234")
    declare(ann, b"123456")
    assert ann.refusal("upload_attachment", filename="f", size=1, sha256=ZEROS) == "storage_full"
    declare(bob, b"1234567890")
    Attachment.objects.update(created_at=F("created_at") - timedelta(minutes=16))
    assert ann.refusal("upload_attachment", filename="f", size=7, sha256=ZEROS) == "storage_full"
    declare(ann, b"123456")


def test_empty_files_are_limited_by_their_number(ann, monkeypatch):
    monkeypatch.setattr(access, "ATTACHMENTS_PER_AGENT", 1)
    attach(ann, b"")
    assert ann.refusal("upload_attachment", filename="f", size=0, sha256=ZEROS) == "storage_full"


def test_a_message_takes_ten(ann, bob):
    eleven = [attach(ann) for _ in range(11)]
    assert ann.refusal("send_message", to=bob.address, message="x", attachments=eleven) == "invalid_argument"
    ann.tell(bob, attachments=eleven[:10])
    assert bob.entries()[0]["attachments"] == eleven[:10]


def test_a_recipient_may_fetch_and_pass_on_but_not_complete(ann, bob, cat):
    uid = attach(ann)
    ann.tell(bob, attachments=[uid])
    assert bob.download_attachment(attachment_id=uid)["size"] == 7
    assert bob.refusal("complete_attachment", attachment_id=uid) == "not_found"
    assert cat.refusal("send_message", to=bob.address, message="x", attachments=[uid]) == "not_found"
    assert cat.refusal("download_attachment", attachment_id=uid) == "not_found"
    bob.tell(cat, attachments=[uid])
    assert cat.download_attachment(attachment_id=uid)["size"] == 7


def test_an_entry_describes_its_files_and_a_push_looks_none_up(ann, bob):
    uids = [attach(ann, filename=name) for name in ("b.txt", "a.txt")]
    ann.tell(bob, attachments=uids[::-1])
    ann.tell(bob)
    described = [{"attachment_id": uids[1], "filename": "a.txt", "size": 7}]
    described += [{"attachment_id": uids[0], "filename": "b.txt", "size": 7}]
    assert [entry["files"] for entry in bob.entries()] == [described, []]
    with_files, plain = Delivery.objects.select_related("message").order_by("seq")
    with statements() as seen:
        render_envelope(with_files, 0)
        entry_of(plain.message, plain)
    assert seen == []


def test_only_ones_own_unsent_uploads_are_discarded(ann, bob):
    sent, unsent, foreign = attach(ann), attach(ann), attach(bob)
    ann.tell(bob, attachments=[sent])
    access.discard_uploads(Caller.of(ann.agent), [sent, unsent, foreign])
    assert list(Attachment.objects.filter(completed_at=None).values_list("uid", flat=True)) == [unsent]


def test_attachments_follow_a_session_into_a_role(ann, bob, cat):
    own, received = attach(bob), attach(ann)
    bob.mark_handled(delivery_id=ann.tell(bob, attachments=[received]))
    names.merge(bob.agent, cat.agent)
    cat.tell(ann, attachments=[own])
    assert cat.download_attachment(attachment_id=received)


def test_a_ticket_serves_one_purpose_for_fifteen_minutes(monkeypatch):
    path = urlsplit(tickets.UPLOAD.issue("att_1", 5)).path
    assert tickets.UPLOAD.read(path) == ("att_1", 5)
    with pytest.raises(TransitError, match="wrong or has expired"):
        tickets.DOWNLOAD.read(path.replace("uploads", "downloads"))
    with pytest.raises(TransitError, match="wrong or has expired"):
        tickets.UPLOAD.read(path.replace(".5.", ".6."))
    later = time.time() + 15 * 60 + 2
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(TransitError, match="wrong or has expired"):
        tickets.UPLOAD.read(path)


def test_tickets_end_with_their_agent(ledger):
    gus = add_guest("gus")
    complete, declared = attach(gus), declare(gus)
    guests.revoke("gus")
    with pytest.raises(TransitError, match="revoked"):
        access.fetchable_with_ticket(complete, gus.agent.pk)
    with pytest.raises(TransitError, match="revoked"):
        access.awaiting_bytes(declared)


def test_the_same_file_for_the_same_send_is_the_same_attachment(ann, bob):
    key, other_key = new_key(time.time()), new_key(time.time())
    first = attach(ann, message_id=key)
    assert declare(ann, message_id=key) == first
    others = [
        declare(ann),
        declare(ann, message_id=other_key),
        declare(ann, b"changed", message_id=key),
        declare(ann, filename="other.txt", message_id=key),
        declare(bob, message_id=key),
    ]
    assert len({first, *others}) == 6
