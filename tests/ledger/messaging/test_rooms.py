from datetime import timedelta

import pytest
from django.utils import timezone

from mesh.ledger.messaging import rooms
from mesh.models import Agent


@pytest.fixture
def room(ann, bob, cat):
    room = ann.create_room(name=" #Ops ")["room"]
    for member in (bob, cat):
        member.join_room(room="ops")
    return room


def test_a_post_reaches_every_member_but_its_sender_under_the_rooms_number(ann, bob, cat, room):
    ann.tell(bob, "direct")
    ann.tell(room, "first"), bob.tell(room, "second")
    assert [(e["seq"], e["room"], e["room_seq"]) for e in bob.entries()] == [(1, None, None), (2, "#ops", 1)]
    assert (ann.bodies(), cat.bodies()) == (["second"], ["first", "second"])


def test_joining_and_leaving_can_be_repeated(ann, bob, room):
    bob.join_room(room=room)
    assert bob.list_rooms()["rooms"] == [{"room": "#ops", "policy": "open", "members": 3, "joined": True}]
    assert bob.leave_room(room=room) == bob.leave_room(room=room) == {"room": "#ops"}
    ann.tell(room)
    assert bob.entries() == []
    assert bob.refusal("read_room", room=room) == bob.refusal("send_message", to=room, message="x") == "not_member"


def test_refusals(ann, room):
    assert ann.refusal("create_room", name="OPS") == "name_taken"
    assert ann.refusal("create_room", name="operator") == "reserved_name"
    assert ann.refusal("join_room", room="nowhere") == ann.refusal("read_room", room="nowhere") == "not_found"
    assert ann.refusal("send_message", to="#opss", message="x") == "no_route"


def test_an_invite_room_needs_the_operator(ann, bob):
    room = ann.create_room(name="board", policy="Invite")["room"]
    assert bob.refusal("join_room", room=room) == "forbidden"
    rooms.add_member(room, "bob")
    assert bob.join_room(room=room, notify="none")["notify"] == "none"


def test_without_after_the_newest_page_is_read(ann, bob, room):
    for n in range(1, 6):
        ann.tell(room, str(n))
    pages = [bob.read_room(room=room, limit=2, after=after) for after in (None, 0, 3)]
    assert [[post["body"] for post in page["messages"]] for page in pages] == [["4", "5"], ["1", "2"], ["4", "5"]]
    assert pages[0]["members"] == ["ann@alpha", "bob@beta", "cat@beta"]


def test_notify_chooses_which_posts_make_an_entry(ann, bob, cat, room):
    bob.join_room(room=room, notify="mentions"), cat.join_room(room=room, notify="none")
    bob.join_room(room=room)
    own = bob.tell(room, "a question")
    quiet = ann.tell(room, "for @bobby and bob@example.com")
    for body, more in (("@Bob look", {}), ("@cat, @bob@beta: too", {}), ("an answer", {"reply_to": own})):
        ann.tell(room, body, **more)
    assert (bob.bodies(), cat.bodies()) == (["@Bob look", "@cat, @bob@beta: too", "an answer"], [])
    assert len(cat.read_room(room=room)["messages"]) == 5
    assert cat.read_message(id=quiet)["seq"] is None


def test_an_automatic_agent_gets_no_posts_after_a_day_offline(ann, beta, room):
    passing, role = beta.player("pi-k3m9", "offline", named_by="auto"), beta.player("reviewer", "offline")
    passing.join_room(room=room), role.join_room(room=room)
    ann.tell(room, "soon")
    Agent.objects.update(seen_at=timezone.now() - timedelta(hours=25))
    ann.tell(room, "late")
    beta.report(passing, "idle")
    ann.tell(room, "resumed")
    assert (passing.bodies(), role.bodies()) == (["soon", "resumed"], ["soon", "late", "resumed"])


def test_the_operator_posts_and_reads_without_joining(operator, bob, room):
    operator.tell(room, "maintenance at noon")
    assert [post["from"] for post in operator.read_room(room=room)["messages"]] == ["operator@transit"]
    assert bob.bodies() == ["maintenance at noon"]


def test_a_deleted_rooms_name_starts_afresh(ann, bob, room):
    ann.tell(room, "before")
    rooms.delete_room("ops")
    ann.create_room(name="ops")
    ann.tell(room, "after")
    assert [(post["room_seq"], post["body"]) for post in ann.read_room(room=room)["messages"]] == [(1, "after")]
    assert bob.bodies() == ["before"]
