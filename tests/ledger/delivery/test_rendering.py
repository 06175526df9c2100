import pytest

from mesh.ledger.delivery.rendering import render_envelope
from mesh.ledger.integrations import inbound, manage
from mesh.ledger.messaging import rooms, search
from mesh.models import Delivery
from mesh.protocol.adapters.connectors import Event
from mesh.protocol.envelope import preview
from mesh.protocol.errors import TransitError
from tests.support.guest_cast import add_guest, befriend


def test_the_hint_of_a_post_that_made_no_entry_works(ann, bob):
    room, gus = ann.create_room(name="ops")["room"], add_guest("gus")
    bob.join_room(room=room)
    befriend(gus, bob)
    strangers, _ = ann.tell(room), bob.tell(room)
    rooms.add_member(room, gus.address)
    assert [post.get("answer_to") for post in gus.read_room(room=room)["messages"]] == [room, None]
    assert gus.read_message(id=strangers)["answer_to"] == room


@pytest.mark.parametrize("content", ["word " * 40, "a <<b>c> d"])
def test_the_envelope_and_the_entry_hold_the_same_preview(bob, content):
    manage.add("ingest", "site", bob.address, {})
    inbound.ingest(manage.find_integration("site"), [Event("key", "conversation", content)])
    assert render_envelope(Delivery.objects.get(), 0).split("\n")[1] == bob.bodies()[0] == preview(content)


def test_a_room_written_without_its_sign_is_a_near_match(ann):
    ann.create_room(name="ops")
    with pytest.raises(TransitError, match=r"did you mean #ops\?"):
        ann.tell("ops")


def test_a_post_sent_without_a_key_is_found_behind_other_peoples_matches(ann, bob, cat, monkeypatch):
    monkeypatch.setattr(search, "RECENT_MATCHES", 2)
    posted = ann.tell(ann.create_room(name="ops")["room"], "build")
    for _ in range(3):
        bob.tell(cat, "build")
    assert [entry["id"] for entry in ann.search_messages(query="build")["entries"]] == [posted]
