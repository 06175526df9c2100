"""A spooled message to an address that the hub does not know yet."""

from datetime import timedelta

import pytest
from django.utils import timezone

from mesh.ledger.membership import names
from mesh.ledger.messaging import sending, unrouted
from mesh.ledger.operator.explain import explain
from mesh.models import Delivery
from mesh.protocol import limits
from mesh.protocol.sockets import frames, wire


def spool(sender, to, message="hello", **more):
    request = sender.outgoing(to, message, spooled=True, sent_at=more.pop("sent_at", timezone.now()), **more)
    sending.send_all([request])
    return request.id


def state(sender, id):
    return [each["state"] for each in sender.message_status(id=id)["recipients"]]


def test_it_waits_for_its_host_and_keeps_its_order(pair, bob):
    pair.cut()
    session = pair.start("s1", "cat")
    first = spool(bob, "cat@alpha", "one")
    spool(bob, "cat@alpha", "two")
    assert state(bob, first) == ["queued"] and "waits" in explain(Delivery.objects.first())
    pair.connect()
    bob.tell("cat@alpha", "three")
    assert (pair.player(session).bodies(), bob.entries()) == (["one", "two", "three"], [])


def test_a_later_message_to_a_former_name_of_its_recipient_does_not_overtake_it(pair, bob):
    session = pair.start("s1", "cat")
    pair.cut()
    pair.claim(session, "kitty")
    spool(bob, "kitty@alpha", "one")
    assert bob.send_message(to="cat@alpha", message="two")["recipient_status"] == "offline"
    unrouted.file_known()  # Another host has told of a name.
    pair.connect()
    assert pair.player(session).bodies() == ["one", "two"]


def test_a_request_that_waits_behind_it_is_open(pair, bob):
    pair.start("s1", "cat")
    pair.cut()
    spool(bob, "kitty@alpha")
    id = bob.tell("cat@alpha", expect_reply_seconds=60)
    assert bob.message_status(id=id)["request"]["state"] == "open"


@pytest.mark.parametrize("how", ["its host reports", "it is overdue"])
def test_what_waited_behind_a_mistyped_address_is_delivered(pair, bob, how):
    session = pair.start("s1", "cat")
    pair.cut()
    astray = spool(bob, "nobody@alpha")
    bob.tell("cat@alpha")
    if how == "its host reports":
        pair.connect()
    else:
        Delivery.objects.update(queued_at=timezone.now() - timedelta(seconds=limits.UNROUTED_SECONDS + 5))
        unrouted.give_up_overdue()
    assert (state(bob, astray), pair.player(session).bodies()) == (["dead"], ["hello"])


def test_it_is_dead_once_its_host_has_told_its_names(pair, bob):
    id = spool(bob, "nobody@alpha")
    assert state(bob, id) == ["queued"]
    pair.brief()
    assert state(bob, id) == ["dead"] and [entry["reply_to"] for entry in bob.entries()] == [id]


def test_it_is_dead_at_once_if_its_host_has_told_its_names_since_it_was_sent(pair, bob):
    assert state(bob, spool(bob, "nobody@alpha", sent_at=timezone.now() - timedelta(minutes=1))) == ["dead"]


def test_a_released_daemon_has_told_its_names_with_its_roster(pair, bob):
    pair.cut()
    session = pair.start("s1", "cat")
    spool(bob, "cat@alpha")
    astray = spool(bob, "nobody@alpha")
    pair.host.daemon.hear = lambda frame: None  # It does not know `wants_names`.
    pair.connect(["briefing"])
    assert (pair.player(session).bodies(), state(bob, astray)) == (["hello"], ["queued"])
    pair._naming.want_names()
    assert pair._down == [frames.Ping()]
    pair._naming.pong()
    assert state(bob, astray) == ["dead"]


@pytest.mark.parametrize("seconds, expected", [(-5, "queued"), (5, "dead")])
def test_it_waits_ten_minutes_at_most(pair, bob, seconds, expected):
    id = spool(bob, "nobody@alpha")
    Delivery.objects.update(queued_at=timezone.now() - timedelta(seconds=limits.UNROUTED_SECONDS + seconds))
    unrouted.give_up_overdue()
    assert state(bob, id) == [expected]


@pytest.mark.parametrize("to", ["nobody@nowhere", "nobody@beta", "nobody", "#nowhere"])
def test_it_is_dead_at_once_where_no_host_could_bring_the_address(pair, bob, to):
    assert state(bob, spool(bob, to)) == ["dead"]


def test_only_so_many_wait_for_one_host(pair, bob, monkeypatch):
    monkeypatch.setattr(limits, "UNROUTED_MESSAGES", 2)
    assert [state(bob, spool(bob, "nobody@alpha")) for _ in range(3)] == [["queued"], ["queued"], ["dead"]]


def test_a_block_is_judged_when_the_address_comes(pair, bob):
    pair.player(pair.start("s1", "cat")).block_contact(address="bob@beta")
    id = spool(bob, "dan@alpha")
    unrouted.file_after(lambda: names.rename("cat", "dan"))
    assert (state(bob, id), pair.player("s1").entries()) == (["dead"], [])


class TestARejectionThatCameAfterSpooled:
    """The hub was frozen, and heard of the message just before it heard of the recipient."""

    def test_it_is_delivered_after_all(self, pair, bob):
        pair.start("s1", "cat")
        spool(bob, "cat@alpha", refused="no_route")
        assert pair.player("s1").bodies() == ["hello"]

    def test_it_is_dead_if_a_later_message_has_got_there(self, pair, bob):
        pair.start("s1", "cat")
        earlier = timezone.now() - timedelta(seconds=3)
        bob.tell("cat@alpha", "later")
        assert state(bob, spool(bob, "cat@alpha", refused="no_route", sent_at=earlier)) == ["dead"]

    def test_several_go_up_again_in_their_order(self, pair):
        session = pair.start("s1", "ann")
        host = pair.host
        for text in ("one", "two"):
            host.send(pair.agent(session), "bob@beta", text)
        host.commit()
        sends = host.take()
        host.wait(limits.SEND_TIMEOUT_SECONDS)
        for send in sends:
            host.hear(wire.SendNak(send.id, "no_route"))
        assert [(send.body, send.refused) for send in host.take()] == [("one", "no_route"), ("two", "no_route")]
