"""A link that is slow, or that holds a delivery while its session starts again or refuses an earlier one."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from mesh.protocol.schedules import REFUSAL_PAUSE_SECONDS
from tests.chaos.proxy import Proxy
from tests.support.basics import unique


@pytest.fixture
def link(mesh):
    with contextlib.closing(Proxy(urlsplit(mesh.url).port)) as proxy:
        yield proxy


@pytest.fixture
def overtaking(mesh, link):
    """A session that has the first of two messages, while the stalled link holds the second."""
    ann, bob = mesh.hub.bare_agent(), mesh.host(unique("far"), url=link.url).bare_agent()
    bob.acks = False
    first = ann.send_message(to=bob.address, message="use port 80")["id"]
    assert bob.receive().id == first
    link.stall()
    return bob, first, ann.send_message(to=bob.address, message="correction: 8080")["id"]


def test_it_does_not_overtake_what_a_new_adapter_is_sent_again(link, overtaking):
    bob, first, second = overtaking
    bob.register()
    link.mend()
    assert [each.id for each in bob.expect(2)] == [first, second]


def test_it_does_not_overtake_a_refused_message_however_late_it_comes(link, overtaking):
    bob, first, second = overtaking
    bob.tell(t="deliver_nak", id=first, code="busy", retryable=True)
    time.sleep(REFUSAL_PAUSE_SECONDS + 0.5)
    link.mend()
    assert [each.id for each in bob.expect(2)] == [first, second]


def test_it_is_not_held_for_good_by_a_refused_message_that_is_cancelled(mesh, link, overtaking):
    bob, first, second = overtaking
    bob.tell(t="deliver_nak", id=first, code="busy", retryable=True)
    mesh.hub.cli("delivery", "cancel", first)
    link.mend()
    assert [each.id for each in bob.expect(1)] == [second]


def test_deliveries_get_past_a_spool_that_is_going_up(mesh, link):
    """Their receipts go up the same link, and only they open the window for more."""
    ann, bob = mesh.hub.bare_agent(), mesh.host(unique("far"), url=link.url).bare_agent()
    link.throttle(256_000)
    with ThreadPoolExecutor(50) as pool:
        list(pool.map(lambda _: bob.send_message(to=ann.address, message="x" * 40_000), range(100)))
    for number in range(40):
        ann.send_message(to=bob.address, message=str(number))
    assert [bob.receive().body for _ in range(40)] == [str(number) for number in range(40)]
    assert ann.deliveries.qsize() < 70
    link.mend()
    assert len(ann.expect(100)) == 100


def test_a_call_is_answered_ahead_of_a_backlog_that_is_coming_down(mesh, link):
    ann, bob = mesh.hub.bare_agent(), mesh.host(unique("far"), url=link.url).bare_agent()
    link.throttle(128_000)
    sent = [ann.send_message(to=bob.address, message="\N{SNAKE}" * 4000)["id"] for _ in range(32)]
    assert bob.check_inbox()["latest_seq"] == 32
    assert bob.deliveries.qsize() < 24
    link.mend()
    assert [each.id for each in bob.expect(32)] == sent
