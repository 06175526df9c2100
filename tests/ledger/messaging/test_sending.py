import time

import pytest

from mesh.ledger.agents.callers import Caller
from mesh.ledger.delivery import receipts
from mesh.ledger.membership import hosts, names
from mesh.ledger.messaging import sending
from mesh.models import Chat, Delivery, Message
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_key
from tests.support.statements import statements


def key():
    return new_key(time.time())


def test_entries_are_numbered_in_the_order_sent(ann, bob, cat):
    sending.send_all([sender.outgoing("bob@beta", str(n)) for n, sender in enumerate([ann, cat, ann])])
    assert [(entry["seq"], entry["body"]) for entry in bob.entries()] == [(1, "0"), (2, "1"), (3, "2")]


def test_one_bad_send_fails_alone(ann, bob):
    outcomes = sending.send_all([ann.outgoing(to, to) for to in ("bob@beta", "nobody@beta", "#nowhere", "bob")])
    assert [getattr(outcome, "error", None) and outcome.error.code for outcome in outcomes] == [
        None,
        "no_route",
        "no_route",
        None,
    ]
    assert bob.bodies() == ["bob@beta", "bob"]
    assert Message.objects.count() == 2


def test_a_batch_takes_the_same_few_queries_whatever_its_size(alpha, beta):
    pairs = [(alpha.player(f"from-{n}"), beta.player(f"to-{n}")) for n in range(20)]

    def queries(size):
        requests = [sender.outgoing(to.address, arguments={"message_id": key()}) for sender, to in pairs[:size]]
        acks = [receipts.Receipt(to.caller, each.id) for (_, to), each in zip(pairs, requests, strict=False)]
        with statements() as sends:
            sending.send_all(requests)
        with statements() as acknowledgements:
            receipts.record_all(acks)
        return [len(sends), len(acknowledgements)]

    queries(20)
    assert queries(1) == queries(20) == [11, 3]
    assert not Delivery.objects.exclude(state="injected").exists()


def test_a_room_post_takes_the_same_queries_whatever_the_room(ann, beta):
    def queries(members):
        room = ann.create_room(name=f"room-{members}")["room"]
        for n in range(members):
            beta.player(f"member-{members}-{n}").join_room(room=room)
        with statements() as captured:
            ann.tell(room)
        return len(captured)

    assert queries(2) == queries(30)


def test_a_replayed_frame_is_acknowledged_and_stored_once(ann, bob):
    request = ann.outgoing("bob@beta")
    assert {outcome.id for outcome in [*sending.send_all([request, request]), sending.send(request)]} == {request.id}
    assert bob.check_inbox()["latest_seq"] == 1


def test_an_id_that_another_message_has_is_a_conflict(ann, bob, cat):
    taken = ann.tell(bob, "first")
    for request in (
        cat.outgoing("bob@beta", "first", id=taken),
        ann.outgoing("bob@beta", "other", id=taken, spooled=True),
    ):
        [outcome] = sending.send_all([request])
        assert (outcome.error.code, outcome.dead) == ("id_conflict", False)
    assert bob.bodies() == ["first"]


def test_a_key_gives_the_first_id_however_the_address_is_spelt(ann, bob, beta):
    message_id = key()
    first = ann.tell("bob@beta", message_id=message_id)
    beta.name(bob.caller.uid, "robert")
    for spelling in ("bob@beta", "robert@beta", "robert", " BOB "):
        assert ann.tell(spelling, message_id=message_id.upper()) == first
    assert bob.check_inbox()["latest_seq"] == 1


def test_a_retry_to_a_forward_is_known_after_the_name_behind_it_has_passed_on(ann, bob, cat, beta):
    message_id = key()
    beta.name(bob.caller.uid, "lead")
    first = ann.tell("bob@beta", message_id=message_id)
    beta.name(bob.caller.uid, "robert")
    beta.name(cat.caller.uid, "lead")
    assert ann.tell("bob@beta", message_id=message_id) == first
    assert (bob.bodies(), cat.bodies()) == (["hello"], [])


def test_a_key_is_for_one_content_and_one_sender(ann, bob, cat):
    message_id = key()
    first = ann.tell(bob, "one", message_id=message_id)
    for change in ({"message": "two"}, {"to": cat.address}, {"reply_to": first}):
        arguments = {"to": bob.address, "message": "one", "message_id": message_id} | change
        assert ann.refusal("send_message", **arguments) == "idempotency_conflict"
    assert cat.tell(bob, "one", message_id=message_id) != first


def test_a_refusal_does_not_use_up_the_key(ann, bob):
    message_id = key()
    assert ann.refusal("send_message", to="nobody@beta", message="hello", message_id=message_id) == "no_route"
    ann.tell(bob, message_id=message_id)
    assert bob.bodies() == ["hello"]


def test_a_bare_name_is_a_neighbour_first_and_otherwise_unique(ann, bob, cat, alpha, operator):
    assert ann.send_message(to="bob", message="hi")["to"] == "bob@beta"
    alpha.player("bob")
    assert ann.send_message(to="bob", message="hi")["to"] == "bob@alpha"
    assert cat.send_message(to="bob", message="hi")["to"] == "bob@beta"
    with pytest.raises(TransitError, match="bob@alpha, bob@beta"):
        operator.tell("bob")


@pytest.mark.parametrize("typo", ["bobb@beta", "bob@betta", "bbo"])
def test_a_mistyped_address_lists_near_matches(ann, bob, typo):
    with pytest.raises(TransitError, match=r"did you mean bob@beta\?"):
        ann.tell(typo)


def test_the_sender_learns_the_recipients_status(ann, bob, beta):
    for status in ("busy", "offline", "idle"):
        beta.report(bob, status)
        assert ann.send_message(to=bob.address, message="x" * 200)["recipient_status"] == status


def test_a_refusal_after_spooled_is_a_dead_letter_with_one_notice(ann):
    request = ann.outgoing("nobody@beta", spooled=True)
    [outcome] = sending.send_all([request])
    sending.send_all([request])
    assert (outcome.error.code, outcome.dead) == ("no_route", True)
    [notice] = ann.entries()
    assert (notice["kind"], notice["from"], notice["reply_to"]) == ("undeliverable", "transit@transit", request.id)
    assert ann.message_status(id=request.id)["recipients"] == [{"address": "nobody@beta", "state": "dead"}]


def test_a_late_refusal_stays_one_even_if_the_route_now_exists(ann, bob):
    [outcome] = sending.send_all([ann.outgoing("bob@beta", spooled=True, refused="no_route")])
    assert outcome.dead and bob.entries() == []


def test_the_hub_never_refuses_what_the_daemon_has_judged(bob, cat):
    cat.block_contact(address=bob.address)
    assert bob.refusal("send_message", to=cat.address, message="hi") == "contact_required"
    sending.send(bob.outgoing(cat.address, "already injected", neighbour=cat.caller))
    assert cat.bodies() == ["already injected"]


def test_a_host_cannot_send_as_an_agent_of_another(ann, bob, beta):
    forged = sending.Outgoing.from_arguments(
        Caller(beta.pk, ann.caller.uid, "mallory@beta"), {"to": "bob@beta", "message": "x"}
    )
    sending.send(forged)
    assert [entry["from"] for entry in bob.entries()] == ["mallory@beta"]


def test_what_was_spooled_goes_out_after_a_release_but_not_after_a_revocation(ann, bob, alpha):
    alpha.report(ann, "offline")
    names.release(ann.address)
    ann.tell(bob, "released")
    hosts.revoke("alpha")
    assert ann.refusal("send_message", to=bob.address, message="revoked") == "no_identity"
    assert bob.bodies() == ["released"]


class TestLoops:
    @pytest.fixture(autouse=True)
    def low_limit(self, settings):
        settings.TRANSIT = settings.TRANSIT | {"loop_limit": 4}

    def trade(self, first, second, to=None):
        for _ in range(2):
            first.tell(to or second, "noted")
            second.tell(to or first, "noted")

    def test_endless_thanks_is_stopped_and_the_operator_can_see_it(self, ann, bob):
        self.trade(ann, bob)
        for sender, to in ((ann, bob), (bob, ann)):
            assert sender.refusal("send_message", to=to.address, message="noted") == "loop_suspected"
        assert Chat.objects.get().loop_stopped_at

    def test_a_longer_message_clears_it(self, ann, bob):
        self.trade(ann, bob)
        ann.tell(bob, "x" * 121)
        bob.tell(ann, "noted")
        assert ann.bodies() == ["noted"] * 3

    def test_rooms_count_and_a_third_voice_clears_it(self, ann, bob, cat):
        room = ann.create_room(name="ops")["room"]
        for member in (bob, cat):
            member.join_room(room=room)
        self.trade(ann, bob, to=room)
        assert ann.refusal("send_message", to=room, message="noted") == "loop_suspected"
        cat.tell(room, "enough")
        assert ann.tell(room, "noted")

    def test_a_retry_and_a_flushed_spool_are_not_loops(self, ann, bob):
        message_id = key()
        first = bob.tell(ann, "noted", message_id=message_id)
        ann.tell(bob, "noted"), bob.tell(ann, "noted"), ann.tell(bob, "noted")
        assert bob.tell(ann, "noted", message_id=message_id) == first
        assert sending.send(bob.outgoing(ann.address, "noted", spooled=True)).id != first

    def test_a_chat_with_the_operator_is_no_loop(self, ann, operator):
        self.trade(operator, ann)
        self.trade(operator, ann)
        assert len(ann.entries()) == 4


def test_an_id_that_went_to_another_recipient_is_a_conflict(ann, bob, cat):
    first = sending.send(ann.outgoing(bob.address))
    with pytest.raises(TransitError, match="Another message"):
        sending.send(ann.outgoing(cat.address, id=first.id))
