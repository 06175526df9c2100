import pytest
from django.db import connection

from mesh.ledger import retention
from mesh.ledger.messaging import rooms, search
from mesh.models import Message
from mesh.protocol.errors import storage_full
from tests.support.guest_cast import add_guest


def found(player, query, **arguments):
    return [entry["id"] for entry in player.search_messages(query=query, **arguments)["entries"]]


on_sqlite = pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL's index does not trail")


def indexed(word):
    with connection.cursor() as cursor:
        # With a rank of 1, FTS5 would compare the index with every body, the unindexed ones too.
        cursor.execute("INSERT INTO mesh_message_words(mesh_message_words) VALUES ('integrity-check')")
        return cursor.execute("SELECT count(*) FROM mesh_message_words(%s)", [word]).fetchone()[0]


@on_sqlite
@pytest.mark.parametrize("limit", ["_MESSAGES_PER_STEP", "_CHARACTERS_PER_STEP"])
def test_no_send_waits_for_the_index_and_a_search_brings_it_up_to_date(ann, bob, monkeypatch, limit):
    monkeypatch.setattr(search, limit, 2)
    ids = [ann.tell(bob, f"build {n}") for n in range(5)]
    assert indexed("build") == 0
    assert found(bob, "build") == ids[::-1] and indexed("build") == 5


@on_sqlite
def test_a_body_is_erased_whether_or_not_it_was_indexed(ann, bob, settings):
    ann.tell(bob, "build one")
    search.update_index()
    ann.tell(bob, "build two")
    settings.TRANSIT = settings.TRANSIT | {"retention_days": 0}
    assert retention.sweep()["messages"] == 2 and not Message.objects.filter(body__contains="build")
    last = ann.tell(bob, "build three")
    assert found(bob, "build") == [last] and indexed("build") == 1


@on_sqlite
def test_with_a_full_disk_what_is_indexed_is_still_found(ann, bob, monkeypatch):
    def fail():
        raise storage_full("the hub")

    first = ann.tell(bob, "build one")
    search.update_index()
    ann.tell(bob, "build two")
    monkeypatch.setattr(search, "index_some", fail)
    assert found(bob, "build") == [first]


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
