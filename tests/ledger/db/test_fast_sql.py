"""The set-based shortcuts give what the ORM gives."""

from django.forms import model_to_dict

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
