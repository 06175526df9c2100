from datetime import timedelta

import pytest
from django.db.models import F

from mesh.ledger.integrations import inbound, manage
from mesh.ledger.membership import names
from mesh.ledger.operator import feed_view
from mesh.ledger.operator.feed import read_feed
from mesh.models import Message, OutboundPost
from mesh.protocol import limits
from mesh.protocol.adapters.connectors import Event
from mesh.protocol.errors import TransitError


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    """With these, a few messages take several pages, and are found through their history."""
    monkeypatch.setattr(limits, "PAGE_ENTRIES_MAX", 2)
    monkeypatch.setattr(feed_view, "NEAR_MESSAGES", 3)


@pytest.fixture
def ids(ann, bob, cat):
    manage.add("ingest", "site", bob.address, {"reply_url": "http://127.0.0.1:9/unused", "secret": "s" * 16})
    ann.create_room(name="ops")
    for member in (bob, cat):
        member.join_room(room="ops")
    asked = ann.tell(bob, "is the parser done")
    bob.tell(ann, "nearly", reply_to=asked)
    event = Event(key="e", conversation_id="c", content="a visitor", reply_target={})
    delivery = inbound.ingest(manage.find_integration("site"), [event])[0].delivery_id
    bob.read_message(id=delivery)
    bob.chat_reply(delivery_id=delivery, conversation_id="c", message="the Parser is fine")
    answer = bob.tell(ann, "done", reply_to=asked)
    ann.send_message(to="#ops", message="merged")
    for number in range(6):
        cat.tell(cat, f"noise {number}")
    return {"answer": answer, "delivery": delivery}


def read_on(page, view):
    return read_feed({"view": view, "after": page["cursor"], "after_reply": page["reply_cursor"]})


def shown(last=None, **view):
    pages = [read_feed({"view": view, "last": last})]
    while pages[-1]["more"]:
        pages.append(read_on(pages[-1], view))
    return [message["body"] for page in pages for message in page["messages"]]


@pytest.mark.parametrize(
    ("view", "bodies"),
    [
        ({"address": "ann"}, ["is the parser done", "nearly", "done", "merged"]),
        ({"address": "bob@beta"}, ["is the parser done", "nearly", "a visitor", "the Parser is fine", "done"]),
        ({"address": "#ops"}, ["merged"]),
        ({"address": "site"}, ["a visitor", "the Parser is fine"]),
        ({"address": "nobody@beta"}, []),
        ({"words": "PARSER is"}, ["is the parser done", "the Parser is fine"]),
        ({"words": "done", "address": "ann"}, ["is the parser done", "done"]),
        ({"words": "noise"}, [f"noise {number}" for number in range(6)]),
        ({"thread": "answer"}, ["is the parser done", "nearly", "done"]),
        ({"thread": "delivery"}, ["a visitor", "the Parser is fine"]),
    ],
    ids=str,
)
def test_a_view_narrows_the_feed_and_last_counts_what_is_shown(ids, view, bodies):
    view = {name: ids.get(value, value) for name, value in view.items()}
    assert shown(**view) == shown(10**15, **view) == bodies
    assert [shown(last, **view) for last in (0, 1, 2, 3)] == [[], bodies[-1:], bodies[-2:], bodies[-3:]]


def test_an_address_follows_a_rename(ids, ann):
    before = shown(address=ann.address)
    former = ann.address
    names.rename(former, "lead")
    assert shown(address="lead@alpha") == shown(address=former) == before


def test_since_leaves_out_older_messages_and_replies(ids):
    Message.objects.exclude(body__in=["noise 4", "noise 5"]).update(created_at=F("created_at") - timedelta(hours=2))
    OutboundPost.objects.update(created_at=F("created_at") - timedelta(hours=2))
    assert shown(since=3600) == shown(5, since=3600) == ["noise 4", "noise 5"]
    assert shown(since=10**14) == shown()


def test_following_gives_each_new_one_once(ids, ann, bob, cat):
    view = {"address": "ann"}
    page = read_feed({"view": view, "last": 0})
    cat.tell(bob, "other")
    cat.tell(ann, "new")
    page = read_on(page, view)
    assert [message["body"] for message in page["messages"]] == ["new"]
    assert read_on(page, view)["messages"] == []


def test_an_older_host_gets_messages_alone(ids):
    page = read_feed({"after": Message.objects.get(body="nearly").pk, "last": 0})
    assert [message["body"] for message in page["messages"]] == ["a visitor", "done"]


@pytest.mark.parametrize("view", [{"words": "?!"}, {"thread": "tx_000000000000"}, {"since": -1}, {"address": "a b"}])
def test_a_wrong_view_is_refused(ids, view):
    with pytest.raises(TransitError):
        shown(**view)
