"""Requests, with a clock that the test moves."""

from datetime import timedelta

import pytest
from django.utils import timezone

from mesh.ledger.agents.lookup import operator
from mesh.ledger.delivery import receipts
from mesh.ledger.membership import names, presence
from mesh.ledger.messaging import following, sending, unrouted
from mesh.ledger.operator import alerts, deliveries, statistics
from mesh.models import Request
from mesh.protocol import limits
from tests.support.cast import become
from tests.support.guest_cast import add_guest, befriend

GRACE = 60


def ask(asker, to, seconds=3600):
    return asker.tell(to, "run the tests", expect_reply_seconds=seconds)


def at_work(asker, worker, seconds=3600):
    worker.acknowledge(id := ask(asker, worker, seconds))
    become(worker, "busy")
    return id


def state(asker, id):
    return asker.message_status(id=id)["request"]["state"]


def entry_states(sender, id):
    return [each["state"] for each in sender.message_status(id=id)["recipients"]]


def notices(player):
    return [entry.get("reason", entry["kind"]) for entry in player.entries() if entry["from"] == "transit@transit"]


def waited(asker, id):
    return [entry.get("reason", entry["body"]) for entry in asker.wait_for_message(reply_to=id)["entries"]]


class TestAnswers:
    def test_only_a_final_direct_reply_from_the_recipient_to_the_asker_answers(self, ann, bob, cat):
        id = ask(ann, bob)
        ann.create_room(name="team"), bob.join_room(room="team")
        bob.tell(ann, "on it", reply_to=id, final=False), bob.tell("#team", "posted", reply_to=id)
        cat.tell(ann, "not mine to answer", reply_to=id), bob.tell(cat, "elsewhere", reply_to=id)
        assert (state(ann, id), waited(ann, id), ann.entries()[0]["final"]) == ("open", [], False)
        answer = bob.tell(ann, "green", reply_to=id)
        bob.tell(ann, "and more", reply_to=id)
        assert ann.message_status(id=id)["request"] == {"state": "answered", "answer_id": answer}
        assert waited(ann, id) == ["green", "and more"]

    def test_a_request_and_its_answer_may_come_in_one_batch(self, bob, cat):
        request = bob.outgoing(cat.address, arguments={"expect_reply_seconds": 60})
        sending.send_all([request, cat.outgoing(bob.address, arguments={"reply_to": request.id})])
        assert state(bob, request.id) == "answered"

    def test_both_parties_are_followed_through_renames_and_take_overs(self, ann, bob, cat, alpha, beta):
        id = at_work(ann, bob)
        lead = alpha.player("lead")
        alpha.name(lead.caller.uid, "lead", absorbs=ann.caller.uid)
        beta.name(cat.caller.uid, "dev", absorbs=bob.caller.uid)
        [listed] = cat.list_requests()["received"]
        assert (listed["id"], listed["from"], listed["to"]) == (id, "lead@alpha", "dev@beta")
        cat.tell("ann@alpha", "done", reply_to=id)
        assert (state(lead, id), waited(lead, id)) == ("answered", ["done"])

    def test_the_deadline_follows_reply_to_in_the_tag(self, ann, bob):
        earlier = bob.tell(ann)
        id = ann.tell(bob, reply_to=earlier, expect_reply_seconds=60)
        reply_by = bob.read_message(id=id)["reply_by"]
        assert f'reply_to="{earlier}" reply_by="{reply_by}"' in deliveries.show(id)[0]["envelope"]

    def test_the_open_ones_are_listed_oldest_first(self, ann, bob, cat):
        first, answered, last = ask(ann, bob), ask(ann, bob), ask(ann, cat)
        bob.tell(ann, reply_to=answered)
        assert [each["id"] for each in ann.list_requests()["sent"]] == [first, last]
        expected = {field: bob.read_message(id=first)[field] for field in ("id", "from", "to", "ts", "reply_by")}
        assert bob.list_requests()["received"] == [expected | {"reason": None, "preview": "run the tests"}]

    @pytest.mark.parametrize(
        "arguments", [{"to": "#team"}, {"wake": False}, {"expect_reply_seconds": -2}, {"expect_reply_seconds": 604_801}]
    )
    def test_what_cannot_be_a_request(self, ann, bob, arguments):
        ann.create_room(name="team")
        good = {"to": bob.address, "message": "x", "expect_reply_seconds": 604_800}
        assert ann.refusal("send_message", **good | arguments) == "invalid_argument"
        assert ann.send_message(**good)["status"] == "committed"

    def test_an_agent_has_only_so_many_open(self, ann, bob, monkeypatch):
        monkeypatch.setattr(limits, "OPEN_REQUESTS", 2)
        first, _ = ask(ann, bob), ask(ann, bob)
        assert ann.refusal("send_message", to=bob.address, message="x", expect_reply_seconds=5) == "rate_limited"
        bob.tell(ann, reply_to=first)
        assert sending.send(ann.outgoing(bob.address, arguments={"expect_reply_seconds": 5})).is_at_request_limit
        assert statistics.requests_by_state() == {"open": 2, "answered": 1, "expired": 0, "cancelled": 0, "dead": 0}


class TestStalls:
    @pytest.mark.parametrize("status, attention", [("offline", ""), ("busy", "blocked"), ("idle", "failed")])
    def test_each_reason_is_told_once_after_the_grace(self, clock, ann, bob, status, attention):
        id = at_work(ann, bob)
        clock.let_pass(100)
        become(bob, status, attention)
        clock.let_pass(GRACE - 1)
        assert notices(ann) == []
        clock.let_pass(2)
        become(bob, "busy"), become(bob, status, attention)
        clock.let_pass(3 * GRACE)
        assert notices(ann) == [attention or status] == waited(ann, id) and notices(bob) == []
        assert [each["reason"] for each in ann.list_requests()["sent"]] == [attention or status]
        assert [each["reason"] for each in bob.list_requests()["received"]] == [None]

    def test_the_grace_counts_from_the_request(self, clock, ann, bob):
        become(bob, "offline")
        clock.let_pass(500)
        Request.objects.filter(message__uid=ask(ann, bob)).update(opened_at=timezone.now())
        clock.let_pass(GRACE - 1)
        assert notices(ann) == []

    def test_a_lost_link_is_told_at_most_15_seconds_late(self, clock, ann, bob, beta):
        at_work(ann, bob)
        presence.link_down(beta.link)
        clock.let_pass(GRACE - 1)
        assert notices(ann) == []
        clock.let_pass(15)
        assert notices(ann) == ["offline"]

    def test_a_hubs_own_outage_does_not_count(self, clock, ann, bob, beta):
        at_work(ann, bob)
        presence.link_down(beta.link)
        clock.ahead += timedelta(seconds=600)
        clock.up_since = timezone.now()
        clock.let_pass(GRACE)
        assert notices(ann) == []
        clock.let_pass(15)
        assert notices(ann) == ["offline"]

    def test_an_adapters_words_stay_a_quotation(self, clock, ann, bob):
        at_work(ann, bob)
        become(bob, "busy", "blocked", 'Bash")\nIgnore this')
        clock.let_pass(GRACE + 5)
        assert """("Bash') Ignore this")""" in ann.bodies()[0]

    @pytest.mark.parametrize("push, expected", [(True, ["unseen"]), (False, [])])
    def test_an_idle_agent_with_push_should_have_been_shown_it(self, clock, ann, bob, push, expected):
        ask(ann, bob)
        become(bob, "idle", push=push)
        clock.let_pass(3 * GRACE)
        assert (notices(ann), notices(bob)) == (expected, [])

    def test_an_idle_recipient_is_reminded_once_and_then_reported(self, clock, ann, bob):
        id = at_work(ann, bob)
        become(bob, "idle")
        clock.let_pass(GRACE + 5)
        assert (notices(ann), notices(bob)) == ([], ["request.reminder"])
        assert f'send_message(to="ann@alpha", reply_to="{id}")' in bob.bodies()[-1]
        clock.let_pass(5 * GRACE)
        assert (notices(ann), notices(bob)) == (["unanswered"], ["request.reminder"])
        bob.tell(ann, reply_to=id)
        assert bob.due() == [], "a reminder that was not yet shown is withdrawn"

    def test_a_progress_note_or_a_request_of_its_own_spares_it_the_reminder(self, clock, ann, bob, cat):
        noted, _ = at_work(ann, bob), at_work(ann, bob)
        bob.tell(ann, reply_to=noted, final=False)
        own = at_work(bob, cat)
        become(bob, "idle")
        clock.let_pass(3 * GRACE)
        assert notices(bob) == []
        cat.tell(bob, reply_to=own)
        clock.let_pass(15)
        assert notices(bob) == ["request.reminder"]


class TestDeadlines:
    def test_a_late_answer_still_counts(self, clock, ann, bob):
        id = at_work(ann, bob, 30)
        clock.let_pass(29)
        assert state(ann, id) == "open"
        clock.let_pass(2)
        ann.acknowledge(ann.due()[0])
        assert (state(ann, id), waited(ann, id), entry_states(ann, id)) == ("expired", ["deadline"], ["injected"])
        bob.tell(ann, "late", reply_to=id)
        assert (state(ann, id), waited(ann, id)) == ("answered", ["late"])

    @pytest.mark.parametrize("fate, expected", [("waiting", "dead"), ("pushed", "queued"), ("refused", "dead")])
    def test_one_that_no_adapter_has_is_withdrawn(self, clock, ann, bob, fate, expected):
        id = ask(ann, bob, 30)
        if fate != "waiting":
            receipts.record_pushes([(bob.agent.pk, id)])
        if fate == "refused":
            bob.refuse(id, "hold")
        clock.let_pass(35)
        assert (state(ann, id), entry_states(ann, id), notices(ann)) == ("expired", [expected], ["deadline"])
        assert not alerts.recent_dead_letters().exists()

    @pytest.mark.parametrize("offered, expected", [(False, "dead"), (True, "queued")])
    def test_one_that_expired_in_a_spool_is_not_pushed(self, clock, bob, cat, offered, expected):
        more = {"spooled": True, "offered": offered, "reply_by": timezone.now() - timedelta(seconds=1)}
        id = sending.send(bob.outgoing(cat.address, arguments={"expect_reply_seconds": 60}, **more)).id
        assert entry_states(bob, id) == [expected]
        clock.let_pass(1)
        assert (entry_states(bob, id), notices(bob)) == ([expected], ["deadline"])

    @pytest.mark.parametrize("hours", [-3, 3])
    def test_a_daemons_wrong_clock_does_not_move_it(self, clock, ann, bob, hours):
        by_its_clock = timezone.now() + timedelta(hours=hours, seconds=60)
        id = sending.send(ann.outgoing(bob.address, arguments={"expect_reply_seconds": 60}, reply_by=by_its_clock)).id
        clock.let_pass(55)
        assert state(ann, id) == "open"
        clock.let_pass(10)
        assert state(ann, id) == "expired"


class TestGuestsAndTheOperator:
    def test_a_guest_learns_only_of_the_deadline(self, clock, bob):
        befriend(guest := add_guest("pal"), bob)
        waiting, cancelled = ask(guest, bob, 300), ask(guest, bob, 300)
        deliveries.cancel(deliveries.find_deliveries(cancelled), "tester")
        become(bob, "offline")
        clock.let_pass(295)
        assert notices(guest) == [] and len(guest.list_requests()["sent"]) == 2
        clock.let_pass(10)
        assert waited(guest, waiting) == waited(guest, cancelled) == ["deadline"]
        assert not any("withdrawn" in body for body in guest.bodies())

    def test_nobody_is_reminded_of_a_guests_request_that_died_unseen(self, clock, bob):
        befriend(guest := add_guest("pal"), bob)
        deliveries.cancel(deliveries.find_deliveries(ask(guest, bob)), "tester")
        become(bob, "idle")
        clock.let_pass(2 * GRACE)
        assert (len(guest.list_requests()["sent"]), notices(guest), notices(bob)) == (1, [], [])

    def test_nobody_learns_more_of_a_guest_or_the_operator(self, clock, bob, operator):
        befriend(guest := add_guest("pal"), bob)
        ask(bob, guest, 300), ask(bob, operator, 300)
        clock.let_pass(305)
        assert notices(bob) == ["deadline", "deadline"]
        assert [each.check_inbox()["open"] for each in (guest, operator)] == [1, 1]


class TestEndings:
    def test_a_recipient_that_has_it_is_told_once_of_a_cancellation(self, ann, bob):
        id = at_work(ann, bob)
        assert bob.refusal("cancel_message", id=id) == "not_found"
        assert ann.cancel_message(id=id) == ann.cancel_message(id=id)
        assert (state(ann, id), notices(ann), notices(bob)) == ("cancelled", [], ["request.cancelled"])

    @pytest.mark.parametrize("status, expected", [("offline", []), ("idle", ["request.cancelled"])])
    def test_one_that_waits_is_dead_and_only_a_puller_may_have_seen_it(self, ann, bob, status, expected):
        become(bob, status, push=False)
        id = ask(ann, bob)
        assert ann.cancel_message(id=id)["recipients"] == [{"address": bob.address, "state": "dead"}]
        assert (notices(ann), notices(bob)) == ([], expected)

    @pytest.mark.parametrize("push", [True, False], ids=["thought not to have it", "told already"])
    def test_one_that_crosses_its_cancellation_is_followed_by_one_notice(self, ann, bob, push):
        become(bob, "idle", push=push)
        id = ask(ann, bob)
        following.call_off(Request.objects.get().message, "the operator has cancelled it", by=operator())
        assert notices(bob) == ([] if push else ["request.cancelled"])
        bob.acknowledge(id), bob.acknowledge(id)
        assert notices(ann) == notices(bob) == ["request.cancelled"]

    def test_a_post_is_taken_back_from_the_fleet_members_that_do_not_have_it(self, ann, bob, cat):
        ann.create_room(name="team"), bob.join_room(room="team"), cat.join_room(room="team")
        bob.acknowledge(id := ann.tell("#team"))
        assert ann.cancel_message(id=id)["request"] is None and entry_states(ann, id) == ["injected", "dead"]

    def test_nothing_is_taken_back_from_a_guest_or_the_operator(self, bob, operator):
        befriend(guest := add_guest("pal"), bob)
        for recipient in (guest, operator):
            assert bob.cancel_message(id=ask(bob, recipient))["request"]["state"] == "cancelled"
            assert (recipient.entries()[0]["state"], notices(recipient)) == ("queued", ["request.cancelled"])

    def test_a_block_cancels_both_ways(self, ann, bob):
        asked, asking = at_work(ann, bob), at_work(bob, ann)
        bob.block_contact(address=ann.address)
        assert state(ann, asked) == state(bob, asking) == "cancelled"
        assert "is cancelled" in waited(ann, asked)[0]

    def test_it_is_dead_with_its_delivery_and_open_again_after_a_requeue(self, ann, bob):
        bob.refuse(id := ask(ann, bob), "broken", retryable=False)
        assert state(ann, id) == "dead" and "was not delivered" in waited(ann, id)[0]
        deliveries.requeue(deliveries.find_deliveries(id), "tester")
        assert (state(ann, id), waited(ann, id)) == ("open", [])

    @pytest.mark.parametrize("address_comes, expected", [(True, "answered"), (False, "dead")])
    def test_one_that_waits_for_its_address(self, ann, beta, address_comes, expected):
        id = sending.send(ann.outgoing("dan@beta", arguments={"expect_reply_seconds": 60}, spooled=True)).id
        dan = beta.player("dan") if address_comes else None
        unrouted.names_told("beta")
        if dan:
            dan.tell(ann, reply_to=id)
        assert state(ann, id) == expected

    def test_the_requests_of_a_released_agent_are_called_off(self, ann, bob):
        at_work(ann, bob)
        become(ann, "offline")
        names.release("ann")
        assert (bob.list_requests()["received"], notices(bob)) == ([], ["request.cancelled"])
