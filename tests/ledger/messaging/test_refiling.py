"""A requeued message is filed as a send of it would be."""

import pytest

from mesh.ledger.integrations import inbound, manage
from mesh.ledger.membership import guests, hosts, names
from mesh.ledger.messaging import rooms, sending, unrouted
from mesh.ledger.messaging.loop_guard import chat_pk
from mesh.ledger.operator import alerts, conversations, deliveries
from mesh.models import Delivery, Message
from mesh.protocol.adapters.connectors import Event
from mesh.protocol.errors import TransitError
from tests.support.guest_cast import add_guest, attach


def spool(sender, to, **arguments):
    """Sends what the sender was told is `spooled`, to an address that turns it down."""
    request = sender.outgoing(to, arguments=arguments, spooled=True)
    sending.send_all([request])
    unrouted.names_told(request.to.host)
    assert Delivery.objects.get(message__uid=request.id).state == "dead"
    return request.id


def requeue(id):
    return deliveries.requeue(deliveries.find_deliveries(id), "tester")


def cancel(id):
    deliveries.cancel(deliveries.find_deliveries(id), "tester")


def refusal_of_requeue(id):
    with pytest.raises(TransitError) as refused:
        requeue(id)
    assert all(map(deliveries.why_not_requeue, deliveries.find_deliveries(id)))
    return refused.value.code


def release(machine, player):
    machine.report(player, "offline")
    names.release(player.address)


def said_between(first, second):
    chat = conversations.find_chat(chat_pk(first.agent, second.agent))
    return [each.message.uid for each in conversations.history(chat).said]


def open_kinds(player):
    return [entry["kind"] for entry in player.read_inbox()["entries"]]


def test_a_post_for_a_names_new_holder_stays_as_it_is(ann, bob, cat, beta):
    ann.create_room(name="ops")
    bob.join_room(room="ops")
    cat.join_room(room="ops")
    id = ann.tell("#ops", "deploy at noon")
    before = Message.objects.values().get(uid=id)
    release(beta, bob)
    new_bob = beta.player("bob")
    requeue(id)
    assert Message.objects.values().get(uid=id) == before
    assert [(each["to"], each["room"], each["room_seq"]) for each in new_bob.entries()] == [("#ops", "#ops", 1)]
    assert [each["id"] for each in cat.search_messages(query="noon", room="ops")["entries"]] == [id]


def test_a_message_to_a_new_address_has_its_attachment_and_its_chat(ann, beta):
    file = attach(ann)
    id = spool(ann, "dan@beta", attachments=[file])
    dan = beta.player("dan")
    requeue(id)
    assert dan.download_attachment(attachment_id=file)["filename"] == "file.txt"
    assert said_between(ann, dan) == [id]
    assert [each.agent for each in deliveries.find_deliveries(id)] == [dan.agent]


def test_another_agents_attachment_does_not_get_through(ann, bob, cat):
    private = attach(cat)
    id = spool(ann, bob.address, attachments=[private])
    assert refusal_of_requeue(id) == "not_found"
    assert bob.refusal("download_attachment", attachment_id=private) == "not_found"


@pytest.mark.parametrize("notify", ["all", "none"])
def test_a_post_to_a_new_room_is_numbered_there_once(ann, bob, notify):
    id = spool(ann, "#ops")
    assert refusal_of_requeue(id) == "no_route"
    bob.create_room(name="ops")
    bob.join_room(room="ops", notify=notify)
    assert refusal_of_requeue(id) == "not_member"
    ann.join_room(room="ops")
    requeue(id)
    assert bob.due() == ([id] if notify == "all" else [])
    assert not alerts.recent_dead_letters()
    if notify == "none":
        assert refusal_of_requeue(id) == "conflict"
    assert [(each["id"], each["room_seq"]) for each in bob.read_room(room="ops")["messages"]] == [(id, 1)]
    assert Message.objects.get(uid=id).chat.room.name == "ops"


def test_a_released_agents_dead_letter_clears_and_is_not_filed_twice(ann, bob, beta):
    id = ann.tell(bob)
    release(beta, bob)
    assert refusal_of_requeue(id) == "no_route"
    new_bob = beta.player("bob")
    requeue(id)
    assert (new_bob.due(), said_between(ann, new_bob)) == ([id], [id])
    assert not alerts.recent_dead_letters()
    names.rename(new_bob.address, "robert")
    beta.player("bob")
    assert deliveries.why_not_requeue(deliveries.find_deliveries(id)[0]).code == "conflict"


def test_a_dead_letter_follows_a_take_over_and_not_the_name(ann, bob, cat, beta):
    cancel(id := ann.tell(bob))
    names.merge(bob.agent, cat.agent)
    new_bob = beta.player("bob")
    requeue(id)
    assert (cat.due(), new_bob.due()) == ([id], [])


@pytest.mark.parametrize("is_released", [False, True])
def test_a_block_stops_a_requeue(ann, bob, beta, is_released):
    cancel(id := ann.tell(bob))
    if is_released:
        release(beta, bob)
        bob = beta.player("bob")
    bob.block_contact(address=ann.address)
    assert refusal_of_requeue(id) == "contact_required"
    bob.unblock_contact(address=ann.address)
    requeue(id)
    assert bob.due() == [id]


def test_a_new_guest_of_the_name_needs_a_contact_of_its_own(ann):
    id = ann.tell(add_guest("pal", contact_addresses=[ann.address]))
    guests.revoke("pal")
    add_guest("pal")
    assert refusal_of_requeue(id) == "contact_required"


def test_nothing_goes_out_for_a_revoked_sender(ann, beta):
    id = spool(ann, "dan@beta")
    hosts.revoke("alpha")
    beta.player("dan")
    assert refusal_of_requeue(id) == "conflict"


def test_a_notice_does_not_go_to_a_namesake(ann, bob, beta):
    cancel(bob.tell(ann))
    [notice] = bob.due()
    release(beta, bob)
    beta.player("bob")
    assert refusal_of_requeue(notice) == "conflict"


def test_the_hint_names_the_sender_as_it_is_called_now(ann, bob, alpha):
    cancel(id := ann.tell(bob))
    names.rename(ann.address, "anna")
    alpha.player("ann")
    requeue(id)
    assert [each["from"] for each in bob.entries()] == ["anna@alpha"]


def test_an_event_whose_address_nobody_has_goes_to_the_integrations_new_target(ann, bob, beta):
    manage.add("ingest", "site", bob.address, {})
    [intake] = inbound.ingest(manage.find_integration("site"), [Event(key="e", conversation_id="c", content="hi")])
    release(beta, bob)
    assert refusal_of_requeue(intake.delivery_id) == "no_route"
    manage.change("site", {}, ann.address)
    requeue(intake.delivery_id)
    assert ann.due() == [intake.delivery_id]


def test_one_dead_letter_that_cannot_be_requeued_does_not_hold_up_the_others(ann, bob, cat, beta):
    ann.create_room(name="ops")
    for member in (bob, cat):
        rooms.add_member("ops", member.address)
    cancel(id := ann.tell("#ops"))
    release(beta, bob)
    assert [each.agent for each in requeue(id)] == [cat.agent]


def test_a_dismissed_dead_letter_comes_back_if_it_dies_again(ann, bob):
    bob.refuse(id := ann.tell(bob), "broken", retryable=False)
    deliveries.dismiss(deliveries.find_deliveries(id), "tester")
    assert not alerts.recent_dead_letters()
    requeue(id)
    with pytest.raises(TransitError, match="only a dead letter"):
        deliveries.dismiss(deliveries.find_deliveries(id), "tester")
    bob.refuse(id, "broken", retryable=False)
    assert alerts.recent_dead_letters().count() == 1


def test_a_notice_that_nobody_saw_is_withdrawn(ann, bob, alpha):
    id = ann.tell(bob)
    alpha.report(ann, "offline")
    cancel(id)
    requeue(id)
    assert (open_kinds(ann), ann.due()) == ([], [])
    assert ann.wait_for_message(reply_to=id)["entries"] == []


@pytest.mark.parametrize("is_acknowledged", [False, True])
def test_a_notice_that_may_have_been_seen_is_corrected_once(ann, bob, is_acknowledged):
    cancel(id := ann.tell(bob))
    if is_acknowledged:
        ann.acknowledge(*ann.due())
    requeue(id)
    requeue(id)
    assert [(each["kind"], each["reply_to"]) for each in ann.read_inbox()["entries"]] == [("requeued", id)]
    cancel(id)
    assert open_kinds(ann)[-1] == "undeliverable"
