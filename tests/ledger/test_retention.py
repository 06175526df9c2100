from datetime import timedelta

import pytest
from django.core.files.storage import default_storage
from django.db.models import F
from django_q.models import Schedule

from mesh.hub import tasks
from mesh.ledger import retention
from mesh.ledger.integrations import inbound, manage
from mesh.models import Attachment, Contact, Message, OutboundPost
from mesh.protocol.adapters.connectors import Event
from mesh.protocol.errors import TransitError
from tests.support.guest_cast import add_guest, attach, befriend, declare, store


def let_days_pass(days):
    for model, *fields in (
        (Message, "created_at"),
        (Contact, "requested_at"),
        (Attachment, "created_at", "completed_at"),
    ):
        model.objects.update(**{field: F(field) - timedelta(days=days) for field in fields})


def test_an_old_body_goes_and_its_receipt_stays(ann, bob):
    old = ann.tell(bob, "perishable", message_id="0190a7b4-0000-7000-8000-000000000000")
    bob.acknowledge(old)
    let_days_pass(2)
    bob.acknowledge(ann.tell(bob, "fresh"))
    let_days_pass(29)
    assert retention.sweep()["messages"] == 1
    assert [(e["seq"], e["state"], e["body"]) for e in bob.entries()] == [
        (1, "injected", None),
        (2, "injected", "fresh"),
    ]
    assert bob.search_messages(query="perishable")["entries"] == []
    assert Message.objects.values_list("key", "digest").get(uid=old) == (None, "")
    assert not any(retention.sweep().values())


def test_mail_erased_while_it_waits_is_dead_and_its_sender_is_told(ann, bob, settings):
    settings.TRANSIT = settings.TRANSIT | {"retention_days": 0}
    gus = add_guest("gus")
    befriend(ann, gus)
    lost, _ = ann.tell(bob), ann.tell(gus)
    retention.sweep()
    assert (bob.due(), bob.entries()[0]["state"]) == ([], "dead")
    assert [(entry["kind"], entry["reply_to"]) for entry in ann.entries()] == [("undeliverable", lost)]


def test_it_works_in_batches(ann, bob, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    for _ in range(5):
        bob.acknowledge(ann.tell(bob))
    let_days_pass(31)
    left_at_pauses = []
    monkeypatch.setattr(retention.time, "sleep", lambda _: left_at_pauses.append(sum(map(bool, bob.bodies()))))
    assert retention.sweep()["messages"] == 5
    assert left_at_pauses[:2] == [3, 1]


def test_a_reply_goes_with_its_question_once_it_has_been_posted(bob):
    manage.add("ingest", "site", bob.address, {"reply_url": "http://127.0.0.1:9/unused", "secret": "s" * 16})
    event = Event(key="e", conversation_id="c", content="question", reply_target={"a": "b"}, meta={"subject": "x"})
    id = inbound.ingest(manage.find_integration("site"), [event])[0].delivery_id
    bob.read_message(id=id)
    bob.chat_reply(delivery_id=id, conversation_id="c", message="answer")
    copies = OutboundPost.objects.values_list("message__body", "message__meta", "text", "message__reply_target")
    let_days_pass(31)
    retention.sweep()
    assert copies.get() == (None, None, "answer", {"a": "b"})
    OutboundPost.objects.update(outcome="posted", due_at=None)
    retention.sweep()
    assert copies.get() == (None, None, None, None)
    assert bob.read_message(id=id)["body"] is None


def test_a_contact_s_note_goes(ann, bob):
    bob.accept_contact_request(request_id=ann.request_contact(address=bob.address, note="private")["request_id"])
    let_days_pass(31)
    retention.sweep()
    assert Contact.objects.values_list("note", "state").get() == ("", "accepted")


def test_an_attachment_lasts_as_long_as_the_last_message_that_carries_it(ann, bob):
    resent, unsent = attach(ann), attach(ann)
    ann.tell(bob, attachments=[resent])
    let_days_pass(20)
    ann.tell(bob, attachments=[resent])
    let_days_pass(20)
    retention.sweep()
    assert (default_storage.exists(resent), default_storage.exists(unsent)) == (True, False)
    let_days_pass(11)
    retention.sweep()
    assert not default_storage.exists(resent)
    assert bob.refusal("download_attachment", attachment_id=resent) == "not_found"
    assert set(Attachment.objects.values_list("filename", "sha256", "stored_as")) == {("", "", "")}


def test_an_upload_never_completed_goes_after_a_day(ann):
    uid = declare(ann)
    store(uid)
    let_days_pass(0.9)
    assert retention.sweep()["uploads"] == 0
    let_days_pass(0.2)
    assert retention.sweep()["uploads"] == 1
    assert not default_storage.exists(uid)
    assert ann.refusal("complete_attachment", attachment_id=uid) == "not_found"


def test_a_file_that_cannot_be_deleted_now_is_deleted_by_the_next_sweep(ann, bob, monkeypatch):
    uid = attach(ann)
    ann.tell(bob, attachments=[uid])
    let_days_pass(31)

    def fail(name):
        raise PermissionError

    with monkeypatch.context() as broken, pytest.raises(TransitError, match="storage"):
        broken.setattr(default_storage, "delete", fail)
        retention.sweep()
    assert bob.bodies() == [None] and default_storage.exists(uid)
    retention.sweep()
    assert not default_storage.exists(uid)


def test_the_sweep_is_scheduled_once(ledger):
    tasks.install_schedules(), tasks.install_schedules()
    assert Schedule.objects.get(func="mesh.hub.tasks.prune").minutes == 60
