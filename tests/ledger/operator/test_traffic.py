from datetime import timedelta

import pytest
from django.db.models import F

from mesh.ledger.operator import deliveries, statistics, traffic
from mesh.models import AwaitedInjection, Delivery, Message


def roll_up():
    while traffic.roll_up_some():
        pass


def test_the_sums_are_the_same_before_and_after_they_are_stored(ann, bob):
    for _ in range(3):
        bob.acknowledge(ann.tell(bob))
    ann.tell(bob)
    before = vars(traffic.read_traffic().total)
    roll_up()
    for period in traffic.PERIODS.values():
        assert vars(traffic.read_traffic(period).total) == before
    assert before["messages"] == {"dm": 4} and before["wakes"] == {str(bob.agent.pk): 3}


def test_an_injection_after_the_cursor_has_passed_counts_once(ann, bob):
    late, never = ann.tell(bob), ann.tell(bob)
    Delivery.objects.update(queued_at=F("queued_at") - timedelta(hours=2))
    roll_up()
    bob.acknowledge(late)
    bob.mark_handled(delivery_id=never)
    for _ in range(2):
        total = traffic.read_traffic().total
        assert total.latencies.total() == 1 and total.percentile(0.5) == pytest.approx(7_200_000, rel=0.05)
        roll_up()
    assert not AwaitedInjection.objects.exists()


def test_a_reader_says_when_it_is_behind_and_the_task_catches_up(ann, bob, monkeypatch):
    monkeypatch.setattr(traffic, "BATCH", 2)
    for _ in range(5):
        ann.tell(bob)
    assert traffic.read_traffic().behind
    roll_up()
    read = traffic.read_traffic()
    assert not read.behind and read.total.messages.total() == 5


def test_a_message_counts_in_the_periods_that_hold_it_and_always_in_the_total(ann, bob):
    for age in (timedelta(0), timedelta(hours=3), timedelta(days=3), timedelta(days=9)):
        Message.objects.filter(uid=ann.tell(bob)).update(created_at=F("created_at") - age)
    roll_up()
    assert [traffic.read_traffic(period).total.messages.total() for period in traffic.PERIODS.values()] == [1, 2, 3]
    assert traffic.read_traffic().ever.messages.total() == 4


def test_percentiles_are_within_five_per_cent():
    tally = traffic.Tally()
    for milliseconds in range(1, 1001):
        tally.count_injection(1, milliseconds / 1000)
    assert [tally.percentile(0.5), tally.percentile(0.99)] == pytest.approx([500, 990], rel=0.05)
    assert tally.injected_within(256) == 256


def test_deliveries_by_state_agree_with_a_full_count(ann, bob):
    sent = [ann.tell(bob) for _ in range(5)]
    for id in sent[:3]:
        bob.acknowledge(id)
    roll_up()
    bob.mark_handled(delivery_id=sent[0])
    deliveries.cancel(deliveries.find_deliveries(sent[3]), "test")
    counted = statistics.deliveries_by_state(traffic.read_traffic().ever.sums["entries"])
    assert counted == {state: Delivery.objects.filter(state=state).count() for state in Delivery.State.values}
