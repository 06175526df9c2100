import pytest

from mesh.daemon.delivery.queue import PAUSE_SECONDS, Refusals
from mesh.protocol import limits, wire

ONE, TWO, THREE = (wire.Deliver(f"tx_{seq}", "bob", "", seq=seq) for seq in (1, 2, 3))


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def refusals(clock):
    """The first message was refused, and the pause is over."""
    (refusals := Refusals(clock)).add(ONE)
    clock.now += PAUSE_SECONDS
    return refusals


def held(refusals, *deliveries):
    return [refusals.holds_back(delivery) for delivery in deliveries]


def test_nothing_passes_during_the_pause(refusals):
    refusals.add(TWO)
    assert held(refusals, ONE, TWO, THREE) == [True, True, True]


def test_what_was_handed_back_holds_back_those_behind_it_too(refusals):
    assert held(refusals, TWO, ONE, THREE, TWO, THREE) == [True, False, True, False, False]


def test_a_message_that_comes_again_shows_that_the_hub_has_dropped_an_earlier_one(refusals):
    assert held(refusals, TWO, TWO, THREE) == [True, False, False]


def test_but_not_where_that_one_has_been_refused_again_since(refusals, clock):
    assert held(refusals, TWO, ONE) == [True, False]
    refusals.add(ONE)
    clock.now += PAUSE_SECONDS
    assert held(refusals, TWO, ONE, TWO) == [True, False, False]


def test_a_refusal_is_forgotten_once_nothing_from_before_it_can_be_on_its_way(refusals, clock):
    clock.now += limits.SILENCE_SECONDS + 1
    assert held(refusals, TWO) == [False]


def test_a_refused_reminder_holds_back_nothing_after_the_pause(clock):
    (refusals := Refusals(clock)).add(wire.Deliver("dlv_1", "bob", "", seq=1, redelivery=1))
    clock.now += PAUSE_SECONDS
    assert held(refusals, TWO) == [False]
