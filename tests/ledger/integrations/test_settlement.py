import pytest
from django.db import IntegrityError, transaction

from mesh.ledger.agents.callers import Caller
from mesh.ledger.delivery import due, receipts
from mesh.ledger.delivery.rendering import render_envelope
from mesh.ledger.integrations import manage, settlement
from mesh.ledger.membership import names
from mesh.ledger.operator import deliveries
from mesh.models import Delivery, Settlement
from mesh.protocol.errors import TransitError


def refusal(function, *arguments):
    with pytest.raises(TransitError) as raised:
        function(*arguments)
    return raised.value.code


def inject(agent):
    """Pushes what is due to the agent, as its adapter would take it, and gives the envelopes."""
    pushed = due.due_for(agent.pk, [], busy=False).deliveries
    envelopes = [render_envelope(delivery, delivery.injections) for delivery in pushed]
    receipts.record_all([receipts.Receipt(Caller.of(agent), each.message.uid, each.injections) for each in pushed])
    return envelopes


def pauses(agent, wait):
    """The seconds between the reminders of the next three hours."""
    found, last = [], 0
    for second in range(300, 3 * 3600 + 1, 300):
        wait(300)
        if inject(agent):
            found.append(second - last)
            last = second
    return found


def test_only_a_reader_may_settle_and_only_in_that_conversation(bob, ann, deliver):
    id = deliver()
    assert (
        refusal(settlement.mark_handled, bob, id)
        == refusal(settlement.chat_reply, bob, id, "c1", "hi")
        == "read_required"
    )
    assert refusal(settlement.read, ann, id) == "not_found"
    assert [settlement.read(bob, id)["first_read"] for _ in range(2)] == [True, False]
    assert refusal(settlement.chat_reply, bob, id, "c2", "hi") == "invalid_argument"
    assert not Settlement.objects.exists()


def test_a_repeat_returns_the_recorded_settlement(bob, deliver):
    replied, handled = deliver(), deliver()
    for id in (replied, handled):
        settlement.read(bob, id)
    first = settlement.chat_reply(bob, replied, "c1", "first")
    assert settlement.chat_reply(bob, replied, "c1", "second") == first | {"duplicate": True}
    assert settlement.mark_handled(bob, replied) == first | {"duplicate": True}
    assert [settlement.mark_handled(bob, handled)["duplicate"] for _ in range(2)] == [False, True]
    assert refusal(settlement.chat_reply, bob, handled, "c1", "late") == "already_settled"


def test_the_database_allows_one_settlement(bob, deliver):
    settlement.read(bob, id := deliver())
    settlement.mark_handled(bob, id)
    with pytest.raises(IntegrityError), transaction.atomic():
        Settlement.objects.create(message=Settlement.objects.get().message, agent=bob, state="replied")


def test_whether_a_source_is_one_way_follows_its_settings(bob, deliver):
    settlement.read(bob, id := deliver())
    url = manage.list_integrations()[0]["settings"]["reply_url"]
    manage.change("site", {"reply_url": ""})
    assert refusal(settlement.chat_reply, bob, id, "c1", "hi") == "one_way"
    manage.change("site", {"reply_url": url})
    assert settlement.chat_reply(bob, id, "c1", "hi")["post"] == "pending"


def test_a_delivery_outlives_its_integration_as_one_way(bob, deliver):
    settlement.read(bob, id := deliver(reply_target={"url": "http://127.0.0.1:9/"}))
    manage.remove("site")
    assert refusal(settlement.chat_reply, bob, id, "c1", "hi") == "one_way"
    assert settlement.mark_handled(bob, id)["state"] == "handled"


def test_a_cancelled_delivery_takes_no_reply(bob, deliver):
    settlement.read(bob, id := deliver())
    deliveries.cancel(deliveries.find_deliveries(id), "a test")
    assert refusal(settlement.chat_reply, bob, id, "c1", "hi") == "already_settled"


def test_whoever_takes_over_a_role_gets_its_recorded_reply(bob, ann, deliver):
    settlement.read(bob, id := deliver())
    settlement.chat_reply(bob, id, "c1", "first")
    names.merge(bob, ann)
    assert settlement.read(ann, id)["settled"]
    assert settlement.chat_reply(ann, id, "c1", "second")["message"] == "first"
    assert Delivery.objects.get(message__uid=deliver()).agent == ann


def test_in_a_room_the_first_settlement_closes_it_for_all(in_a_room, bob, ann, deliver):
    id = deliver()
    settlement.read(bob, id)
    settlement.chat_reply(bob, id, "c1", "mine")
    assert inject(ann) == [] and settlement.read(ann, id)["settled"]
    assert (
        refusal(settlement.mark_handled, ann, id)
        == refusal(settlement.chat_reply, ann, id, "c1", "hi")
        == "already_settled"
    )


@pytest.mark.parametrize(
    ("is_read", "expected"), [(False, [300, 600, 1200, 1800, 1800, 1800]), (True, [1200, 1800, 1800, 1800, 1800, 1800])]
)
def test_six_reminders_follow_the_schedule_and_the_delivery_stays_open(bob, wait, deliver, is_read, expected):
    id = deliver()
    assert len(inject(bob)) == 1
    if is_read:
        settlement.read(bob, id)
    assert pauses(bob, wait) == expected
    assert Delivery.objects.get().open


def test_a_reminder_waits_while_the_agent_is_busy_and_ends_with_the_settlement(bob, wait, deliver):
    id = deliver()
    inject(bob)
    wait(300)
    assert due.due_for(bob.pk, [], busy=True).deliveries == []
    assert '<redelivery state="unread">' in inject(bob)[0]
    settlement.read(bob, id)
    wait(1800)
    assert '<redelivery state="read">' in inject(bob)[0]
    settlement.mark_handled(bob, id)
    assert pauses(bob, wait) == []


def test_once_a_member_has_read_it_only_readers_are_reminded(in_a_room, bob, ann, wait, deliver):
    id = deliver()
    assert inject(ann) and inject(bob)
    settlement.read(bob, id)
    wait(1800)
    assert inject(bob) and not inject(ann)
    settlement.read(ann, id)
    assert inject(ann)


def test_a_conversation_may_be_named_as_its_envelope_shows_it(bob, deliver):
    id = deliver(conversation_id='<a&b@"c">')
    settlement.read(bob, id)
    assert settlement.chat_reply(bob, id, "&lt;a&amp;b@&quot;c&quot;&gt;", "yes")["state"] == "replied"
