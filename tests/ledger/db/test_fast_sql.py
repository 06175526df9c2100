"""The set-based shortcuts give what the ORM gives."""

from django.forms import model_to_dict
from django.utils import timezone

from mesh.ledger.db import fast_sql
from mesh.models import Agent, Delivery, Message


def test_new_insert_fetch_and_update_agree_with_the_orm(ann):
    fields = {"kind": "channel", "sender": ann.agent, "body": "100% 'é'", "meta": {"a": ["b"]}}
    messages = [fast_sql.new(Message, uid=f"dlv_{n:012x}", **fields) for n in range(600)]
    fast_sql.insert(messages)
    plain = Message.objects.create(uid="dlv_plain", **fields)
    assert dict(Message.objects.exclude(pk=plain.pk).values_list("pk", "uid")) == {m.pk: m.uid for m in messages}
    differing = ["id", "uid", "sent_at", "created_at"]
    stored = Message.objects.get(pk=messages[0].pk)
    assert model_to_dict(stored, exclude=differing) == model_to_dict(plain, exclude=differing)
    assert messages[0].created_at == stored.created_at < messages[-1].created_at

    stored.body, stored.meta, stored.sent_at = None, {"c": 1}, plain.sent_at
    fast_sql.update([stored], "body", "meta", "sent_at")
    [fetched] = fast_sql.fetch(Message, uid=[stored.uid, "dlv_none"], body=None)
    assert model_to_dict(fetched) == model_to_dict(stored) == model_to_dict(Message.objects.get(pk=stored.pk))
    assert model_to_dict(fast_sql.fetch(Agent, id=[ann.agent.pk])[0]) == model_to_dict(
        Agent.objects.get(address=ann.address)
    )
    assert fast_sql.fetch(Delivery, id=[]) == []


def test_the_quick_receipt_leaves_an_entry_as_the_general_rule_does(ann, bob, monkeypatch):
    room = ann.create_room(name="ops")["room"]
    bob.join_room(room=room)
    now = timezone.now()

    def acknowledged(to):
        id = ann.tell(to)
        bob.refuse(id, "busy_elsewhere")
        with monkeypatch.context() as frozen:
            frozen.setattr(timezone, "now", lambda: now)
            bob.acknowledge(id)
        return model_to_dict(Delivery.objects.get(message__uid=id), exclude=["id", "message", "seq", "queued_at"])

    quick = [acknowledged(bob), acknowledged(room)]
    monkeypatch.setattr(fast_sql, "close_injected", lambda entries, now: 0)
    assert [acknowledged(bob), acknowledged(room)] == quick
    assert {(each["state"], each["closed_at"]) for each in quick} == {("injected", now)}
