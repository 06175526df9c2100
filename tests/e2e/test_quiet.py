"""Quiet messages and the wake limit, through a real hub and real daemons."""

from tests.e2e.test_guests import events, wake_stream
from tests.support.basics import until

SETTINGS = {"TRANSIT_WAKE_LIMIT": "2"}


def received(reader, count):
    return [(got.body, got.wakes) for got in reader.expect(count)]


def test_a_same_host_message_brings_along_the_quiet_ones_from_elsewhere(mesh, ann, bob):
    ann.send_message(to=bob.address, message="fyi", wake=False)
    assert bob.drain() == []
    mesh.beta.agent().send_message(to=bob.address, message="act")
    assert received(bob, 2) == [("fyi", True), ("act", True)]


def test_the_wake_limit_counts_senders_on_every_host(mesh, ann):
    reader, neighbour = mesh.beta.agent(features=["quiet"]), mesh.beta.agent()
    for number, sender in enumerate([ann, neighbour, neighbour, ann]):
        sender.send_message(to=reader.address, message=str(number))
    assert received(reader, 4) == [("0", True), ("1", True), ("2", False), ("3", False)]


def test_a_post_says_how_many_were_told(mesh, ann, bob):
    room = ann.create_room(name="alone")["room"]
    assert "Nobody was told" in ann.text("send_message", to=room, message="anybody?")
    bob.join_room(room=room, notify="quiet")
    assert ann.send_message(to=room, message="welcome")["recipients"] == 1


def test_with_the_hub_away_a_same_host_message_still_brings_along_the_quiet_ones(own_mesh):
    beta = own_mesh.host("beta")
    writer, reader = beta.agent(), beta.agent()
    assert writer.send_message(to=reader.address, message="first", wake=False)["status"] == "committed"
    own_mesh.hub.kill()
    until(lambda: not writer.whoami()["connected"], "the link to end")
    writer.send_message(to=reader.address, message="second", wake=False)
    assert reader.drain() == []
    writer.send_message(to=reader.address, message="act")
    assert [got.body for got in reader.expect(3)] == ["first", "second", "act"]


def test_a_guest_has_no_wake_event_for_a_quiet_message(mesh, bob):
    guest = mesh.guest("--contact", bob.address)
    with wake_stream(guest) as stream:
        bob.send_message(to=guest.address, message="fyi", wake=False)
        assert [entry["body"] for entry in guest.wait_for_message()["entries"]] == ["fyi"]
        mesh.hub.cli("agent", "revoke", guest.address)
        assert list(events(stream)) == [b"event: wake\n", b"data: {}\n"]  # Connecting is a wake.
