import pytest

from mesh.protocol import schedules
from mesh.protocol.errors import TransitError
from mesh.protocol.guards import RateLimiter, Streak


def allowed(limiter, key, now, tries):
    return sum(limiter.allows(key, now) and not limiter.spend(key, now) for _ in range(tries))


def test_a_burst_is_ten_seconds_worth_and_then_the_rate_holds():
    limiter = RateLimiter(3)
    assert [allowed(limiter, "ann", now, 100) for now in (0, 1, 1, 1000)] == [30, 3, 0, 30]
    assert allowed(limiter, "bob", 1000, 100) == 30


def test_a_rate_of_zero_is_no_limit():
    assert allowed(RateLimiter(0), "ann", 0, 5000) == 5000


def is_stopped(senders, gap=5, body="noted", limit=4, then="a", after=None):
    streak, now = Streak(), 0
    for sender in senders:
        now += gap
        streak = streak.after(sender, body, now)
    try:
        streak.check(then, "noted", now + (after or gap), limit)
    except TransitError:
        return True
    return False


@pytest.mark.parametrize(
    ("case", "stopped"),
    [
        ({"senders": "abab"}, True),
        ({"senders": "abab", "then": "b"}, True),
        ({"senders": "abab", "body": "x" * 120, "gap": 60}, True),
        ({"senders": "cabab"}, True),
        ({"senders": "bab"}, False),
        ({"senders": "aaaaaaaa"}, False),
        ({"senders": "abcabcabc"}, False),
        ({"senders": "abab", "then": "c"}, False),
        ({"senders": "abab", "body": "x" * 121}, False),
        ({"senders": "abab", "gap": 61, "after": 1}, False),
        ({"senders": "abab", "after": 61}, False),
        ({"senders": "abababab", "limit": 0}, False),
    ],
)
def test_a_loop_is_short_messages_alternating_quickly_between_two(case, stopped):
    assert is_stopped(**case) is stopped


def test_reminders_back_off_and_end_after_six():
    assert [schedules.reminder_delay(10, n, read=False) for n in range(1, 8)] == [10, 20, 40, 60, 60, 60, None]
    assert [schedules.reminder_delay(10, n, read=True) for n in (1, 2)] == [40, 60]
