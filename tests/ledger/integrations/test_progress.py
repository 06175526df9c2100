import pytest
from django.conf import settings

from mesh.ledger.integrations import manage, outbound, settlement
from mesh.ledger.operator import alerts, deliveries, feed
from mesh.protocol.adapters.connectors import Outcome, Posted, ServiceError
from mesh.protocol.errors import TransitError
from mesh.protocol.results import with_hints
from mesh.protocol.tools import TOOLS
from tests.support.cast import Player


@pytest.fixture
def asked(bob, wait, deliver):
    manage.change("site", {"progress": "true"})
    settlement.read(bob, id := deliver())
    return id


@pytest.fixture
def say(bob, asked):
    return lambda text, **more: Player(bob).chat_reply(delivery_id=asked, conversation_id="c1", message=text, **more)


def refusal(say, text):
    with pytest.raises(TransitError) as raised:
        say(text, final=False)
    return raised.value.code


def claim():
    return outbound.claim(outbound.find_due([])[0])


def test_notes_are_posted_in_order_before_the_reply_each_under_its_own_marker(asked, say):
    assert say("one", final=False) == {
        "delivery_id": asked, "state": "read", "duplicate": False, "message": "one", "post": "pending",
    }  # fmt: skip
    say("two", final=False)
    assert say("done")["state"] == "replied"
    posted = []
    while jobs := claim():
        [job] = jobs
        posted.append(job.reply)
        outbound.record_posted(job, Posted())
    assert [(each.kind, each.text) for each in posted] == [("progress", "one"), ("progress", "two"), ("reply", "done")]
    assert len({each.marker for each in posted}) == 3 and posted[-1].marker == asked
    shown = feed.read_feed({"last": None, "view": {}})["messages"]
    assert [entry["body"] for entry in shown if entry["kind"] != "channel"] == ["one", "two", "done"]


def test_the_same_note_is_posted_once_and_there_are_ten_at_most(say):
    assert not any(say(f"step {n}", final=False)["duplicate"] for n in range(settlement.MOST_PROGRESS_NOTES))
    assert say("step 0", final=False)["duplicate"] and refusal(say, "one more") == "rate_limited"
    assert not say("step 0")["duplicate"]
    assert refusal(say, "step 0") == "already_settled"


def test_a_receiver_gets_notes_only_if_it_has_asked_for_them(say):
    manage.change("site", {"progress": ""})
    assert refusal(say, "one") == "one_way" and claim() == []


def test_a_note_puts_off_the_reminder_and_its_repeat_does_not(bob, wait, say):
    before = bob.deliveries.get().remind_at
    wait(pause := settings.TRANSIT["redelivery_seconds"])
    say("one", final=False)
    wait(1)
    say("one", final=False)
    assert (bob.deliveries.get().remind_at - before).total_seconds() == pause


def test_a_failed_note_is_told_to_its_agent_and_is_the_operators_to_decide(bob, asked, say):
    say("one", final=False)
    outbound.record_failure(claim()[0], ServiceError(Outcome.REFUSED, "No."))
    assert "progress note" in bob.deliveries.get(message__kind="undeliverable").message.body
    [troubled] = alerts.troubled_posts()
    [shown] = deliveries.show(asked)
    assert (shown["state"], shown["post"], shown["posts"][0]["outcome"]) == ("read", None, "failed")
    deliveries.dismiss([troubled], "a test")
    assert not alerts.troubled_posts()
    outbound.repost([troubled], "a test")
    assert [job.reply.text for job in claim()] == ["one"]


def test_the_result_of_a_second_reply_says_that_its_words_were_not_posted(say):
    first, second = (with_hints(TOOLS["chat_reply"], say(text)) for text in ("first", "second"))
    assert "note" not in first and "not posted" in second["note"] and second["message"] == "first"
