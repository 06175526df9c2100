"""A delivery's sentence and timeline are true in whatever order things happened."""

import re

import pytest

from mesh.ledger.agents.lookup import find_agent
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import requests
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.delivery.lifecycle import Reason
from mesh.ledger.integrations import inbound, manage
from mesh.ledger.membership import guests
from mesh.ledger.messaging import rooms
from mesh.ledger.operator import deliveries
from mesh.models import Delivery, Message, Request
from mesh.protocol import schedules
from mesh.protocol.adapters.connectors import Event
from tests.support.cast import Player


def told(id):
    [shown] = deliveries.show(id)
    return shown["explanation"], [step["words"] for step in shown["timeline"][1:]]


def operate(change, id):
    change(deliveries.find_deliveries(id), "duty")


def event_for(target):
    manage.add("ingest", "ci", target, {})
    inbound.ingest(manage.find_integration("ci"), [Event(key="1", conversation_id="c", user="dana", content="red")])
    return Message.objects.get(kind="channel").uid


@pytest.fixture
def pal(ann):
    return Player(find_agent(guests.add("pal", contact_addresses=[ann.address])["address"]))


def test_what_was_read_and_then_cancelled_is_not_called_undelivered(bob):
    id = event_for(bob.address)
    bob.read_message(id=id)
    operate(deliveries.cancel, id)
    assert told(id) == (
        "bob@beta has read it. It was given up while it was still open: the operator cancelled it.",
        ["Read", "Cancelled by duty", "Dead: the operator cancelled it"],
    )


def test_an_answer_shows_that_an_agent_which_pulls_has_seen_it(ann, pal):
    id = ann.tell(pal)
    assert "waits for pal@guest to read" in told(id)[0]
    answer = pal.tell(ann, reply_to=id)
    assert f"has answered it with {answer}" in told(id)[0] and "waits" not in told(id)[0]
    operate(deliveries.cancel, id)
    assert "has answered it" in told(id)[0] and told(id)[1][0] == f"Answered with {answer}"


def test_only_what_nobody_can_have_seen_is_called_undelivered(ann, bob, pal):
    pushed_to, pulled_by = ann.tell(bob), ann.tell(pal)
    for id in (pushed_to, pulled_by):
        operate(deliveries.cancel, id)
    assert told(pushed_to)[0] == "It was not delivered: the operator cancelled it."
    assert "may have seen it" in told(pulled_by)[0]


def test_each_death_stays_in_the_timeline_after_a_requeue(ann, bob):
    id = ann.tell(bob)
    bob.refuse(id, "disk_full", retryable=False)
    operate(deliveries.requeue, id)
    assert told(id)[0].startswith("It was requeued. It waits")
    bob.acknowledge(id)
    operate(deliveries.requeue, id)
    bob.acknowledge(id)
    assert told(id)[1] == [
        "An attempt failed: it was refused as “disk full”",
        "Dead: it was refused as “disk full”",
        "Requeued by duty",
        "Injected into the session",
        "Requeued by duty",
        "Injected into the session again",
    ]


def test_so_does_that_of_a_message_which_had_reached_no_inbox(ann, bob):
    ann.create_room(name="ops")
    ann.leave_room(room="ops")
    id = event_for("#ops")
    rooms.add_member("ops", bob.address)
    operate(deliveries.requeue, id)
    assert told(id)[1] == ["Dead: the room had no members", "Requeued by duty"]


def test_a_request_that_was_shown_and_has_expired_says_both(ann, bob):
    id = ann.tell(bob, expect_reply_seconds=60)
    bob.acknowledge(id)
    assert told(id)[0].endswith("The request waits for its answer.")
    atomic(requests.expire)(Filing(), Request.objects.get())
    assert told(id) == (
        "It is in the session of bob@beta. The request's deadline passed without an answer.",
        ["Injected into the session", "The request's deadline passed"],
    )
    bob.tell(ann, reply_to=id)
    assert "has answered it" in told(id)[0] and "without an answer" not in told(id)[0]


def test_no_code_is_shown_raw(ann, bob):
    id = ann.tell(bob)
    for code in sorted(schedules.HOLDS):
        bob.refuse(id, code)
        assert not re.search("_|hold|refused as|attempts", str(told(id)))
    for reason in set(Reason) - {Reason.WITHDRAWN, Reason.IN_BACKLOG, Reason.TMUX_LINE}:
        Delivery.objects.update(state="dead", open=False, reason=reason, closed_at=Message.objects.get().created_at)
        assert not re.search(r"_|refused as|\byou\b", str(told(id)))
