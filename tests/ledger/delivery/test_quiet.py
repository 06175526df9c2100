"""Quiet deliveries in the ledger: who gets one, when it is due, and how it ends."""

from datetime import timedelta

import pytest
from django.db.models import F

from mesh.ledger.delivery import dead_letters, due
from mesh.ledger.membership import names
from mesh.ledger.messaging import sending
from mesh.ledger.operator import alerts, deliveries, statistics
from mesh.ledger.operator.traffic import read_traffic
from mesh.models import Delivery
from mesh.protocol import limits
from mesh.protocol.limits import DELIVERY_WINDOW


def whisper(sender, to, count=1):
    requests = [sender.outgoing(to, f"fyi {number}", {"wake": False}) for number in range(count)]
    return [sent.id for sent in sending.send_all(requests)]


def due_if_it_keeps_quiet(player, in_flight=()):
    found = due.due_for(player.agent.pk, set(in_flight), busy=False, keeps_quiet=True)
    return [each.message.uid for each in found.deliveries]


def wakes(player):
    return list(player.agent.deliveries.order_by("seq").values_list("wake", flat=True))


def let_pass(**time):
    Delivery.objects.update(due_at=F("due_at") - timedelta(**time), queued_at=F("queued_at") - timedelta(**time))


@pytest.fixture
def room(ann, bob, cat):
    room = ann.create_room(name="ops")["room"]
    bob.join_room(room=room, notify="quiet")
    cat.join_room(room=room)
    return room


def test_a_quiet_message_is_due_only_just_before_one_that_wakes(ann, bob, cat):
    quiet = whisper(ann, bob.address, 2 * DELIVERY_WINDOW)
    assert bob.due() == []
    waking = cat.tell(bob)
    whisper(ann, bob.address)
    assert bob.due() == [*quiet, waking]
    assert bob.due(in_flight=[*quiet, waking]) == []


def test_quiet_messages_fill_the_window_against_each_other_but_not_against_one_that_wakes(ann, bob):
    quiet = whisper(ann, bob.address, DELIVERY_WINDOW + 3)
    pushed = due_if_it_keeps_quiet(bob)
    assert (pushed, due_if_it_keeps_quiet(bob, pushed)) == (quiet[:DELIVERY_WINDOW], [])
    waking = [ann.tell(bob, "x" * 200) for _ in range(DELIVERY_WINDOW + 1)]
    assert due_if_it_keeps_quiet(bob, pushed) == quiet[DELIVERY_WINDOW:] + waking[:DELIVERY_WINDOW]


def test_a_quiet_message_ends_a_wait_and_is_an_ordinary_entry(ann, bob):
    [id] = whisper(ann, bob.address)
    assert [(entry["id"], entry["state"]) for entry in bob.wait_for_message()["entries"]] == [(id, "queued")]


def test_a_refused_quiet_message_uses_no_attempt_and_keeps_its_place(ann, bob):
    [quiet], waking = whisper(ann, bob.address), ann.tell(bob)
    for _ in range(limits.DELIVERY_ATTEMPTS):
        bob.refuse(quiet, "harness_error")
    assert bob.due() == []
    let_pass(seconds=2)
    assert (bob.due(), Delivery.objects.get(seq=1).attempts) == ([quiet, waking], 0)


def test_a_quiet_message_troubles_nobody_as_it_waits_and_expires(ann, bob):
    [id] = whisper(ann, bob.address)
    let_pass(days=31)
    assert (alerts.long_open().count(), statistics.queue().oldest, due.agents_with_work()) == (0, None, set())
    assert "It is quiet" in deliveries.show(id)[0]["explanation"]
    dead_letters.expire_some()
    assert (bob.entries()[0]["state"], ann.entries(), alerts.recent_dead_letters().count()) == ("dead", [], 0)


def test_the_sender_of_a_quiet_message_is_told_of_any_other_failure(ann, bob):
    [id] = whisper(ann, bob.address)
    bob.refuse(id, "too_large", retryable=False)
    assert [entry["kind"] for entry in ann.entries()] == ["undeliverable"]


def test_a_quiet_message_is_not_counted_as_a_wake(ann, bob):
    for id in [*whisper(ann, bob.address), ann.tell(bob)]:
        bob.acknowledge(id)
    assert read_traffic().total.wakes.total() == 1


def test_a_message_stays_quiet_through_a_requeue_and_a_take_over(ann, bob, cat):
    [id] = whisper(ann, bob.address)
    deliveries.cancel(deliveries.find_deliveries(id), "test")
    deliveries.requeue(deliveries.find_deliveries(id), "test")
    names.merge(bob.agent, cat.agent)
    assert (cat.due(), due_if_it_keeps_quiet(cat)) == ([], [id])


def test_a_quiet_member_is_woken_only_by_a_mention_an_answer_or_a_call_to_all(ann, bob, cat, room):
    own = bob.tell(room, "a question")
    ann.tell(room, "for @cat and @allen")
    ann.tell(room, "@bob look")
    ann.tell(room, "an answer", reply_to=own)
    ann.tell(room, "@All stop")
    ann.tell(room, "@all @bob, when you have time", wake=False)
    assert wakes(bob) == [False, True, True, True, False]
    assert wakes(cat) == [True] * 5 + [False]


@pytest.mark.parametrize("notify", ["mentions", "none"])
def test_a_call_to_all_does_not_reach_a_member_that_asked_for_less(ann, bob, room, notify):
    bob.join_room(room=room, notify=notify)
    ann.tell(room, "@all stop")
    assert bob.entries() == []


def test_a_backlog_of_quiet_posts_is_quiet_and_goes_ahead_of_the_message_that_wakes(ann, bob, room):
    whisper(ann, room, 50)
    assert (bob.due(), len(bob.entries())) == ([], 50)
    waking = ann.tell(bob)
    pushed = bob.due()
    notice = bob.entries()[-1]
    assert (pushed, notice["kind"], wakes(bob)[-1]) == ([notice["id"], waking], "room.backlog", False)
    assert notice["body"].startswith("50 posts")


def test_a_backlog_wakes_if_one_of_its_posts_does(ann, bob, room):
    whisper(ann, room, limits.ROOM_BACKLOG_POSTS)
    ann.tell(room, "@bob look")
    assert (len(bob.due()), bob.entries()[-1]["kind"], wakes(bob)[-1]) == (1, "room.backlog", True)


@pytest.mark.parametrize(("last_post", "is_woken"), [("merged", False), ("@all stop", True)])
def test_the_notice_of_missed_posts_wakes_only_if_one_of_them_would_have(
    ann, beta, room, monkeypatch, last_post, is_woken
):
    monkeypatch.setattr(limits, "ENDED_AUTOMATIC_MEMBERS", 0)
    passing = beta.player("pi-k3m9", named_by="auto")
    passing.join_room(room=room, notify="quiet")
    beta.report(passing, "offline")
    ann.tell(room, "started"), ann.tell(room, last_post)
    beta.report(passing, "idle")
    assert ([entry["kind"] for entry in passing.entries()], wakes(passing)) == (["room.backlog"], [is_woken])
