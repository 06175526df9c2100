import pytest

from mesh.ledger.integrations import inbound, manage
from mesh.ledger.membership import guests, names
from mesh.ledger.messaging import rooms
from mesh.ledger.operator import alerts, deliveries
from mesh.models import Delivery, Message
from mesh.protocol import limits
from mesh.protocol.adapters.connectors import Event, Stranger
from mesh.protocol.errors import TransitError
from tests.support.guest_cast import add_guest


def test_a_batch_keeps_each_event_once_and_says_what_became_of_it(site):
    first, again = Event("k", "c", "first"), Event("k", "c", "again")
    intakes = inbound.ingest(manage.find_integration("site"), [first, None, again, Stranger("U0EVE")])
    assert [intake.status for intake in intakes] == ["queued", "ignored", "duplicate", "ignored"]
    assert intakes[0].delivery_id == intakes[2].delivery_id and Message.objects.get().body == "first"
    assert manage.list_integrations()[0]["last_ignored"] == "U0EVE"


def test_an_ignored_reply_does_not_use_up_its_key(deliver):
    assert deliver(key="k", needs_followed_thread=True) is None
    assert deliver(key="k", follows_thread=True) and deliver(needs_followed_thread=True)
    assert deliver(conversation_id="other", needs_followed_thread=True) is None


def test_text_that_no_database_could_hold_is_mended(deliver):
    odd = "a\0\ud83d"
    deliver(key=odd, content=odd + "é" * 70_000, user=odd, meta={odd: odd}, reply_target={"to": [odd]})
    message = Message.objects.get()
    assert message.user == message.reply_target["to"][0] == "a\ufffd?"
    assert len(message.body.encode()) <= limits.BODY_BYTES and message.body.endswith("characters are left out]")


def test_a_delivery_to_an_empty_room_is_dead_until_it_is_requeued(in_a_room, ann, bob, deliver):
    for member in (ann, bob):
        rooms.leave_room(member, "ops")
    [dead] = deliveries.find_deliveries(deliver())
    assert (dead.state, dead.reason) == ("dead", "empty_room")
    rooms.join_room(ann, "ops")
    assert [delivery.agent for delivery in deliveries.requeue([dead], "a test")] == [ann]


@pytest.mark.parametrize("kind", ["guest", "fleet"])
def test_a_namesake_of_a_target_that_has_gone_gets_nothing_unasked(beta, deliver, kind):
    def newcomer():
        return add_guest("pal") if kind == "guest" else beta.player("pal", "offline")

    manage.change("site", {}, address := newcomer().address)
    (guests.revoke if kind == "guest" else names.release)(address)
    namesake = newcomer()
    manage.change("site", {"instructions": "Be brief."})
    assert Delivery.objects.get(message__uid=deliver()).state == "dead"
    assert [each["status"] for each in manage.list_integrations()] == ["failing"]
    assert alerts.failing_integrations().count() == 1
    with pytest.raises(TransitError, match=f"{address} has gone"):
        manage.test("site")

    assert manage.change("site", {}, address)["status"] == "ok"
    assert [deliver()] == [entry["id"] for entry in namesake.entries()]


def test_an_event_judged_by_old_settings_is_not_stored(site):
    before = manage.find_integration("site")
    manage.change("site", {"secret": ""})
    with pytest.raises(inbound.Outdated):
        inbound.ingest(before, [Event("k", "c", "hello")])


def test_one_process_listens_and_one_that_lost_its_lease_stores_nothing(site, wait):
    integration = manage.find_integration("site")
    keys = {integration.pk}
    assert inbound.hold_leases("one", keys, 12) == keys and inbound.hold_leases("two", keys, 12) == set()
    inbound.ingest_as_listener(integration, "one", [], {"offset": 1})
    wait(13)
    assert inbound.hold_leases("two", keys, 12) == keys and inbound.hold_leases("one", keys, 12) == set()
    with pytest.raises(inbound.Outdated):
        inbound.ingest_as_listener(integration, "one", [Event("k", "c", "hello")], {"offset": 2})
    assert manage.find_integration("site").cursor == {"offset": 1} and not Message.objects.exists()
    inbound.hold_leases("two", [], 12)
    assert inbound.hold_leases("one", keys, 12) == keys
