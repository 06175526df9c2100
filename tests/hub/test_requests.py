"""The timers of requests on the hub's real writer, with a clock that the test moves."""

import pytest

from mesh.hub.requests import RequestTimers
from mesh.ledger.db import wakeups
from mesh.ledger.delivery import stalls
from tests.support.cast import become


@pytest.fixture
def looks(hub, monkeypatch):
    """Runs the timers, and lists the seconds at which they look at the ledger."""
    looks, next_check = [], stalls.next_check
    monkeypatch.setattr(stalls, "next_check", lambda: looks.append(hub.seconds) or next_check())
    monkeypatch.setattr(hub, "read", hub.write)  # Only the writer can be waited for.
    timers = hub.loop.create_task(RequestTimers(hub).run())
    hub.settle()
    yield looks
    timers.cancel()
    hub.settle()


def run_for(hub, seconds):
    for _ in range(seconds):
        hub.let_pass(1)


def state(asker, id):
    return asker.message_status(id=id)["request"]["state"]


def test_they_rest_until_a_request_is_opened(hub, looks, ann, bob):
    run_for(hub, 5)
    assert looks == [1]
    id = ann.tell(bob, expect_reply_seconds=2)
    hub.settle()
    run_for(hub, 6)
    assert (state(ann, id), looks) == ("expired", [1, 6, 7, 8])


def test_a_request_whose_wakeup_was_lost_is_found(hub, looks, ann, bob):
    run_for(hub, 1)
    wakeups.subscribe(lambda change: None)
    id = ann.tell(bob, expect_reply_seconds=2)
    run_for(hub, 11)
    assert state(ann, id) == "expired"


@pytest.mark.parametrize(("frozen_seconds", "notices"), [(0, ["blocked"]), (60, [])])
def test_a_rest_is_no_outage_but_a_freeze_during_it_is(hub, looks, ann, bob, settings, frozen_seconds, notices):
    settings.TRANSIT = settings.TRANSIT | {"stall_seconds": 1}
    run_for(hub, 20)
    hub.let_pass(frozen_seconds)
    become(bob, "busy", attention="blocked")
    ann.tell(bob, expect_reply_seconds=600)
    run_for(hub, 4)
    assert [entry["reason"] for entry in ann.entries()] == notices
