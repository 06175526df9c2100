import pytest

from mesh.daemon.link.progress import Progress
from mesh.protocol.limits import PING_SECONDS, STALL_SECONDS
from mesh.protocol.sockets import frames, wire


class Watched(Progress):
    def __init__(self):
        self.now, self.unanswered = 0, 0
        super().__init__(lambda: bool(self.unanswered), lambda: self.now)
        self.link_up()

    def pass_with_pings(self, seconds):
        for _ in range(seconds):
            self.now += 1
            self.heard(frames.Ping())


@pytest.fixture
def link():
    return Watched()


def test_a_spool_that_gets_no_answer_is_a_stall_until_one_comes(link):
    link.pass_with_pings(100)
    link.unanswered = 2
    link.sent()
    link.pass_with_pings(STALL_SECONDS - 1)
    assert link.stalled_seconds() is None
    link.pass_with_pings(1)
    assert link.stalled_seconds() == STALL_SECONDS
    link.unanswered = 1
    link.heard(wire.SendAck("tx_1"))
    assert link.stalled_seconds() is None
    link.pass_with_pings(STALL_SECONDS)
    assert link.stalled_seconds() == STALL_SECONDS


def test_links_that_bring_only_their_greeting_add_up_to_a_stall_and_an_outage_does_not(link):
    for _ in range(2):
        assert link.stalled_seconds() is None
        link.now += (PING_SECONDS + STALL_SECONDS) / 2
        link.link_down()
        link.now += 3600
        assert link.stalled_seconds() is None
        link.link_up()
        link.heard(wire.Briefing(0, 0))
    assert link.stalled_seconds() == STALL_SECONDS


def test_the_answer_to_each_links_census_does_not_hide_a_spool_that_never_arrives(link):
    link.unanswered = 1
    link.sent()
    link.pass_with_pings(STALL_SECONDS)
    link.heard(wire.Differences([]))
    assert link.stalled_seconds() == STALL_SECONDS
    link.crossed()
    assert link.stalled_seconds() is None
