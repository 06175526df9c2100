"""A delivery that is on its way from the hub while its session starts again or refuses an earlier one."""

import contextlib
import time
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
