from mesh.ledger import rooms
from tests.ledger.guest_cast import add_guest


def found(player, query, **arguments):
    return [entry["id"] for entry in player.search_messages(query=query, **arguments)["entries"]]


def test_an_accent_may_be_typed_as_a_character_of_its_own(ann, bob):
    id = ann.tell(bob, "a na\u00efve fix")
    assert found(bob, "nai\u0308ve") == [id]


def test_a_mistyped_room_is_refused_but_a_deleted_one_is_searched(ann):
    id = ann.tell(ann.create_room(name="ops")["room"], "build", message_id="01900000-0000-7000-8000-000000000001")
    rooms.delete_room("ops")
    assert found(ann, "build", room="ops") == [id]
    assert ann.refusal("search_messages", query="build", room="opps") == "not_found"


def test_a_guest_does_not_learn_which_rooms_there_are(ann):
    ann.create_room(name="ops")
    gus = add_guest("gus")
    assert found(gus, "build", room="ops") == found(gus, "build", room="opps") == []
