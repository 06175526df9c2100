"""Each rule of the queue alone. tests/daemon/test_model.py mixes them."""

import pytest

from mesh.daemon.delivery.queue import DeliveryQueue, SameHostMessage, Wait
from mesh.protocol import limits, schedules
from mesh.protocol.schedules import REFUSAL_PAUSE_SECONDS
from mesh.protocol.sockets import wire

ONE, TWO, THREE = (wire.Deliver(f"tx_{seq}", "bob", "", seq=seq) for seq in (1, 2, 3))


class Session:
    """Plays the adapter, the hub and the clock around a queue."""

    harness = "test"
    keeps_quiet = False

    def __init__(self):
        self.now = 0
        self.receipts = []
        self.queue = DeliveryQueue(lambda: self.now, lambda receipt, message: self.receipts.append(receipt))
        self.attach()

    def push(self, delivery):
        self.pushed.append(delivery.id)

    def attach(self, hub_redelivers=True):
        self.pushed = []
        self.queue.detach()
        self.queue.attach(self, 0, hub_redelivers)
        return self.pushed

    def deliver(self, *deliveries):
        """Gives the ids that were pushed."""
        self.pushed = []
        for delivery in deliveries:
            self.queue.deliver(delivery)
        return self.pushed

    def refuse(self, delivery, then_wait=REFUSAL_PAUSE_SECONDS):
        self.queue.refuse(delivery.id, "busy", retryable=True)
        self.now += then_wait

    def offer(self, delivery, sender="ann", at_hub=False):
        self.pushed = []
        send = None if at_hub else wire.Send(delivery.id, f"{sender}@alpha", "bob@alpha", "hello")
        self.queue.same_host[delivery.id] = SameHostMessage(delivery.id, sender, "key", send, at_hub)
        self.queue.offer()
        return self.pushed


@pytest.fixture
def session():
    return Session()


def test_a_repeat_is_not_pushed_and_is_acknowledged_once_the_session_has_it(session):
    assert session.deliver(ONE, ONE) == [ONE.id]
    session.queue.acknowledge(ONE.id)
    assert session.deliver(ONE) == []
    assert session.receipts == [wire.DeliverAck(ONE.id, redelivery=0)] * 2


def test_a_delivery_for_an_earlier_adapter_is_dropped(session):
    stale = wire.Deliver("tx_1", "bob", "", generation=session.queue.generation)
    session.attach()
    assert session.deliver(stale) == session.receipts == []


def test_what_was_not_acknowledged_goes_to_the_next_adapter_while_the_hub_is_away(session):
    session.deliver(ONE, TWO)
    assert session.attach(hub_redelivers=False) == [ONE.id, TWO.id]


def test_but_not_what_is_behind_a_refused_message_which_only_the_hub_has(session):
    session.deliver(ONE, TWO)
    session.refuse(ONE)
    assert session.attach(hub_redelivers=False) == []


def test_a_refusal_is_over_once_the_window_starts_afresh(session):
    session.deliver(ONE)
    session.refuse(ONE)
    session.deliver(ONE)
    assert session.attach(hub_redelivers=False) == [ONE.id]


def test_nothing_is_pushed_during_the_pause(session):
    session.deliver(ONE)
    session.refuse(ONE, then_wait=REFUSAL_PAUSE_SECONDS - 0.01)
    assert session.deliver(ONE) == session.offer(TWO) == []


def test_the_pause_is_as_published_and_ends_before_any_retry():
    assert REFUSAL_PAUSE_SECONDS == 0.9 < min(schedules.retry_delay(1), schedules.HOLD_SECONDS)


def test_what_follows_a_refused_message_is_handed_back_however_late_it_comes(session):
    session.deliver(ONE)
    session.refuse(ONE, then_wait=limits.DAY)
    assert session.deliver(TWO, TWO) == []
    assert session.receipts[-1] == wire.DeliverNak(TWO.id, code="hold")


def test_what_was_handed_back_holds_back_those_behind_it_too(session):
    session.deliver(ONE)
    session.refuse(ONE)
    assert session.deliver(TWO, ONE, THREE, TWO, THREE) == [ONE.id, TWO.id, THREE.id]


def test_a_refusal_holds_back_nothing_once_the_hub_has_heard_of_it(session):
    session.deliver(ONE)
    session.refuse(ONE)
    session.queue.hub_has_heard(session.queue.latest_unheard_refusal())
    assert session.queue.latest_unheard_refusal() is None
    assert session.deliver(TWO) == [TWO.id]


def test_but_one_that_was_made_after_the_question_still_does(session):
    session.deliver(ONE)
    session.refuse(ONE)
    asked = session.queue.latest_unheard_refusal()
    session.deliver(TWO)
    session.queue.hub_has_heard(asked)
    assert session.deliver(THREE) == []


def test_a_refused_reminder_holds_back_nothing_after_the_pause(session):
    session.deliver(reminder := wire.Deliver("dlv_1", "bob", "", seq=1, redelivery=1))
    session.refuse(reminder)
    assert session.deliver(TWO) == [TWO.id]


def test_a_refusal_for_good_holds_back_nothing(session):
    session.deliver(ONE)
    session.queue.refuse(ONE.id, "no", retryable=False)
    assert session.deliver(TWO) == [TWO.id]


def test_the_short_cut_waits_only_for_earlier_messages_from_the_same_sender(session):
    session.offer(ONE, at_hub=True)
    assert session.offer(TWO) == []
    assert session.offer(THREE, sender="cat") == [THREE.id]


def test_a_refused_message_that_took_the_short_cut_is_not_overtaken_by_way_of_the_hub(session):
    assert session.offer(ONE) == [ONE.id]
    session.refuse(ONE)
    session.offer(TWO, at_hub=True)
    assert session.deliver(TWO, ONE, TWO) == [ONE.id, TWO.id]


def test_what_a_wait_has_shown_is_not_pushed_and_the_rest_is_afterwards(session):
    session.queue.begin_wait(wait := Wait(after=None, reply_to=None))
    assert session.deliver(ONE, TWO) == session.receipts == []
    session.queue.end_wait(wait, {ONE.id: "queued"})
    assert (session.pushed, session.receipts) == ([TWO.id], [wire.DeliverAck(ONE.id, redelivery=0)])


def test_what_a_wait_could_not_show_is_pushed_in_order(session):
    session.queue.begin_wait(wait := Wait(after=None, reply_to="tx_0"))
    answer = wire.Deliver("tx_1", "bob", "", seq=1, reply_to="tx_0")
    assert session.deliver(answer, TWO) == []
    session.queue.end_wait(wait, {})
    assert (session.pushed, session.receipts) == ([answer.id, TWO.id], [])


def test_the_wait_of_a_process_that_has_lost_the_session_holds_back_nothing_and_closes_nothing(session):
    session.queue.begin_wait(wait := Wait(after=None, reply_to=None, process="suspended"))
    session.queue.keep_waits_of("resumed")
    assert session.deliver(ONE) == [ONE.id]
    session.queue.end_wait(wait, {ONE.id: "queued"})
    assert session.receipts == []


def test_what_a_wait_held_does_not_overtake_a_message_that_was_refused_meanwhile(session):
    session.deliver(ONE)
    session.queue.begin_wait(wait := Wait(after=None, reply_to=None))
    session.deliver(TWO)
    session.refuse(ONE)
    session.queue.hub_has_heard(session.queue.latest_unheard_refusal())
    session.queue.end_wait(wait, {})
    assert session.pushed == []
