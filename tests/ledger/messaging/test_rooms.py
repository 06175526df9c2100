from datetime import timedelta

import pytest
from django.utils import timezone

from mesh.ledger.messaging import rooms, sending
from mesh.ledger.operator import deliveries
from mesh.models import Agent
from mesh.protocol.ids import new_key
from tests.support.guest_cast import add_guest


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


def test_a_new_rooms_members_are_added_once_and_told_quietly(ann, bob, cat):
    room = ann.create_room(name="board", policy="invite", members=["bob", bob.address, cat.address, "ann"])["room"]
    assert bob.read_room(room=room)["members"] == [ann.address, bob.address, cat.address]
    assert [(each["kind"], each["from"], each["room"]) for each in bob.entries()] == [("room.added", ann.address, room)]
    assert (ann.entries(), bob.due(), bob.read_room(room=room)["messages"]) == ([], [], [])


@pytest.mark.parametrize(
    ("members", "code"),
    [
        (["nobody@beta"], "no_route"),
        (["cat@beta"], "contact_required"),
        (["gus@guest"], "forbidden"),
        (["operator@transit"], "forbidden"),
        (["#ops"], "invalid_argument"),
        ([f"agent-{number}@beta" for number in range(50)], "invalid_argument"),
    ],
)
def test_a_member_that_cannot_be_added_makes_no_room(ann, bob, cat, members, code):
    add_guest("gus")
    cat.block_contact(address=ann.address)
    assert ann.refusal("create_room", name="board", members=[bob.address, *members]) == code
    assert (ann.list_rooms()["rooms"], bob.entries()) == ([], [])


def test_a_post_says_how_many_were_told_and_so_does_its_retry(ann, bob, cat, room):
    bob.join_room(room=room, notify="quiet"), cat.join_room(room=room, notify="none")
    arguments = {"message_id": new_key(0)}
    outcomes = sending.send_all([ann.outgoing(room, arguments=arguments) for _ in range(2)])
    outcomes.append(sending.send(ann.outgoing(room, arguments=arguments)))
    assert [outcome.recipients for outcome in outcomes] == [1, 1, 1]
    assert "recipients" not in ann.send_message(to=bob.address, message="direct")


def test_a_guest_does_not_learn_how_many_were_told(room):
    gus = add_guest("gus")
    rooms.add_member(room, gus.address)
    assert gus.send_message(to=room, message="hello")["recipients"] is None


def test_a_post_that_nobody_was_told_of_is_found_by_its_id(ann):
    sent = ann.send_message(to=ann.create_room(name="alone")["room"], message="anybody?")
    assert (sent["recipients"], ann.read_message(id=sent["id"])["body"]) == (0, "anybody?")
    assert ann.message_status(id=sent["id"])["recipients"] == []
    [shown] = deliveries.show(sent["id"])
    assert (shown["to"], "nobody" in shown["explanation"], "anybody?" in shown["envelope"]) == ("#alone", True, True)
