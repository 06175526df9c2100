from collections import deque

import pytest

from mesh.runtime.links import LEAST_WINDOW_BYTES, Pacer


def run_link(bytes_a_second, round_trip, seconds=30):
    """Sends frames of 1 kB as fast as the pacer allows. Gives the bytes that crossed, and the most on their way."""
    now = busy_until = crossed = most = 0
    pacer, pongs = Pacer(lambda: now), deque()
    while now < seconds:
        while pacer.room:
            busy_until = max(busy_until, now) + 1000 / bytes_a_second
            if mark := pacer.sent(1000):
                pongs.append((busy_until + round_trip, mark))
        most = max(most, pacer.bytes_on_the_way)
        now, crossed = pongs.popleft()
        pacer.arrived(crossed)
    return crossed, most


@pytest.mark.parametrize("bytes_a_second", [4000, 32_000, 1_000_000])
@pytest.mark.parametrize("round_trip", [0.001, 0.6])
def test_a_link_is_kept_busy_with_about_two_seconds_queued(bytes_a_second, round_trip):
    crossed, most = run_link(bytes_a_second, round_trip)
    assert crossed > 0.85 * 30 * bytes_a_second
    assert most < 2 * LEAST_WINDOW_BYTES + 2 * bytes_a_second
