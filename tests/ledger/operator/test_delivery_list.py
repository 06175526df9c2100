import pytest

from mesh.ledger.messaging import search
from mesh.ledger.operator import delivery_list
from mesh.ledger.operator.delivery_list import Selection
from mesh.models import Delivery


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(delivery_list, "PAGE", 3)
    monkeypatch.setattr(delivery_list, "STRETCH", 5)
    monkeypatch.setattr(search, "RECENT_MATCHES", 4)


def all_pages(selection):
    page = delivery_list.browse(selection)
    found = list(page.deliveries)
    while page.before:
        page = delivery_list.browse(selection, page.before)
        found += page.deliveries
    return sorted(delivery.pk or 0 for delivery in found)


def test_paging_gives_each_selected_delivery_once(ann, bob, cat):
    ann.create_room(name="ops")
    for member in (bob, cat):
        member.join_room(room="ops")
    sent = [ann.tell([bob, cat, "#ops"][n % 3], "green build" if n % 4 else "red build") for n in range(18)]
    for id in sent[:12:3]:
        bob.acknowledge(id)
    expected = {
        Selection(): {},
        Selection(words="BUILD"): {},
        Selection(words="red, build"): {"message__body": "red build"},
        Selection(words=f" {sent[2].upper()} "): {"message__uid": sent[2]},
        Selection(words="build", state="injected"): {"state": "injected"},
        Selection(state="injected"): {"state": "injected"},
        Selection(state="queued"): {"state": "queued"},
        Selection(view="open", kind="dm"): {"open": True, "message__kind": "dm"},
        Selection(agent=bob.agent.pk, kind="room"): {"agent": bob.agent, "message__kind": "room"},
    }
    ann.create_room(name="empty")
    for _ in range(5):
        ann.tell("#empty", "unheard")
    assert all_pages(Selection(words="unheard")) == [0] * 5
    for selection, conditions in expected.items():
        assert all_pages(selection) == sorted(each.pk for each in Delivery.objects.filter(**conditions)), selection


def test_an_agent_finds_its_old_mail_behind_other_peoples_matches(ann, bob, cat):
    ann.create_room(name="ops")
    bob.join_room(room="ops")
    posted = ann.tell("#ops", "build", message_id="01900000-0000-7000-8000-000000000001")
    own = [posted, ann.tell(bob, "build"), bob.tell(ann, "build"), bob.tell("#ops", "build")]
    for _ in range(6):
        bob.tell(cat, "build")
    own.append(cat.tell(ann, "build"))

    def found(**arguments):
        return [entry["id"] for entry in ann.search_messages(query="build", **arguments)["entries"]]

    assert found() == own[::-1]
    assert found(limit=2) == own[:2:-1]
    assert found(room="ops") == [own[3], posted]
