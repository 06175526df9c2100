"""The set-based shortcuts give what the ORM gives."""

import time

import pytest
from django.db import connection, models
from django.forms import model_to_dict
from django.test.utils import isolate_apps
from django.utils import timezone

from mesh.ledger.db import fast_sql
from mesh.models import Agent, Delivery, Message
from mesh.protocol.ids import new_key
from tests.support.statements import statements


def test_new_insert_fetch_and_update_agree_with_the_orm(ann):
    fields = {"kind": "channel", "sender": ann.agent, "body": "100% 'é' \"\\u0000 \U0001f600\n", "meta": {"a": ["b"]}}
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


def test_values_of_pairs_gives_no_other_combination(ann, bob):
    one, two = (new_key(time.time()) for _ in range(2))
    sent = [sender.tell("operator", message_id=key) for sender in (ann, bob) for key in (one, two)]
    pairs = [(ann.agent.pk, one), (bob.agent.pk, two)]
    found = fast_sql.values_of_pairs(Message, ("uid",), ("sender_id", "key"), pairs)
    assert {each.uid for each in found} == {sent[0], sent[3]}


def test_fetch_pairs_gives_the_rows_of_those_pairs_alone(ann, bob, cat):
    room = ann.create_room(name="ops")["room"]
    bob.join_room(room=room), cat.join_room(room=room)
    first, second = ann.tell(room), ann.tell(room)
    pairs = [(first, bob.agent.pk), (second, cat.agent.pk)]
    found = fast_sql.fetch_pairs(Delivery, ("message__uid", "agent_id"), [*pairs, (first, ann.agent.pk)], ("kind",))
    assert set(found) == set(pairs)
    for (uid, agent_pk), delivery in found.items():
        assert model_to_dict(delivery) == model_to_dict(Delivery.objects.get(message__uid=uid, agent=agent_pk))
        assert (delivery.message.kind, delivery.message.uid) == ("room", uid)


@pytest.mark.skipif(connection.vendor != "sqlite", reason="it reads SQLite's plan")
def test_fetch_pairs_looks_each_pair_up_by_both_its_values(db):
    with statements() as seen:
        fast_sql.fetch_pairs(Delivery, ("message__uid", "agent_id"), [("tx_1", 1), ("tx_2", 1)], ())
    plan = str(connection.connection.execute(f"EXPLAIN QUERY PLAN {seen[0]}", ["tx_1", 1, "tx_2", 1]).fetchall())
    assert "(uid=?)" in plan and "(message_id=? AND agent_id=?)" in plan


@pytest.mark.skipif(connection.vendor != "sqlite", reason="it reads SQLite's plan")
def test_values_of_pairs_uses_the_partial_index_of_keys(db):
    with statements() as seen:
        fast_sql.values_of_pairs(Message, ("uid",), ("sender_id", "key"), [(1, "a"), (2, "b")])
    plan = connection.connection.execute(f"EXPLAIN QUERY PLAN {seen[0]}", [1, "a", 2, "b"]).fetchall()
    assert "(sender_id=? AND key=?)" in str(plan)


def each_use_of(model, name, value):
    return [
        lambda: fast_sql.new(model, **{name: value}),
        lambda: fast_sql.fetch(model, **{name: [value]}),
        lambda: fast_sql.fetch(model, **{name: None}),
        lambda: fast_sql.values_list(model, (name,), id=[1]),
        lambda: fast_sql.values_list(model, ("id",), id=[], **{name: [value]}),
        lambda: fast_sql.update([model(pk=1)], name),
    ]


def test_an_unknown_field_is_refused():
    """SQLite would take a misspelt name in quotes for a string, and match nothing."""
    joined = [
        lambda: fast_sql.fetch_pairs(Delivery, ("message__bdy", "agent_id"), [], ()),
        lambda: fast_sql.fetch_pairs(Delivery, ("message__uid", "agent_id"), [], ("bdy",)),
    ]
    for use in each_use_of(Message, "bdy", "x") + joined:
        with pytest.raises(fast_sql.Unsupported, match="Message has no column bdy"):
            use()


@pytest.mark.parametrize(
    "field",
    [models.UUIDField(), models.DurationField(), models.DateTimeField(auto_now=True), models.TextField(db_column="x")],
    ids=["uuid", "duration", "auto_now", "db_column"],
)
@isolate_apps("mesh")
def test_a_field_that_needs_the_orm_is_refused(field):
    model = type("Odd", (models.Model,), {"__module__": "mesh.models", "odd": field})
    for use in [*each_use_of(model, "odd", None), lambda: fast_sql.insert([model()])]:
        with pytest.raises(fast_sql.Unsupported, match=r"Odd\.odd .* use a QuerySet"):
            use()


@pytest.mark.parametrize("filters", [{"created_at": [timezone.now()]}, {"meta": [{}]}, {"uid": "tx_1"}])
def test_a_filter_that_would_be_compared_wrongly_is_refused(filters):
    with pytest.raises(fast_sql.Unsupported):
        fast_sql.fetch(Message, **filters)
