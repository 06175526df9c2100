import pytest

from adapters.harnesses.relaying.link import Identity, Link
from mesh.protocol.schedules import REFUSAL_PAUSE_SECONDS
from mesh.protocol.sockets.agent import COUNTS_REFUSALS
from tests.adapters.harnesses.relaying.stand_ins import delivery, running_daemon
from tests.support.basics import until


@pytest.fixture
def daemon():
    with running_daemon() as running:
        yield running


@pytest.fixture
def skipped():
    """The link's clock moves only by the seconds that are put here."""
    return []


@pytest.fixture
def link(daemon, skipped):
    identity = Identity("claude", "s1", 42, cwd="/caf\udce9")
    link = Link(daemon.folder.agent_socket, identity, print, lambda: 1 + sum(skipped))
    pump(link, lambda: link.registered)
    yield link
    link.close()


def pump(link, condition):
    until(lambda: link.exchange() or condition(), "the link")


def test_it_registers_even_from_a_folder_whose_name_is_not_unicode(daemon, link):
    assert daemon.next("register", proto=1, harness="claude", session_id="s1", pid=42)["cwd"] == "/caf?"


def test_it_answers_a_ping_and_passes_over_frames_that_it_cannot_use(daemon, link):
    daemon.sessions["s1"].sendall(b'not json\n[]\n{"t":"news"}\n{"t":"deliver"}\n{"t":"ping"}\n')
    daemon.deliver("s1", delivery(1))
    pump(link, lambda: link.outstanding)
    assert link.outstanding == [delivery(1)]
    assert daemon.next("pong")["capability"] == "key"


def test_a_refusal_hands_back_all_that_follows_with_a_hold(daemon, link):
    daemon.deliver("s1", *map(delivery, range(3)))
    pump(link, lambda: len(link.outstanding) == 3)
    link.refuse(delivery(1), "not_shown")
    naks = [daemon.next("deliver_nak") for _ in range(2)]
    assert [(nak["id"], nak["code"]) for nak in naks] == [(delivery(1).id, "not_shown"), (delivery(2).id, "hold")]
    assert link.outstanding == [delivery(0)]


def test_with_a_daemon_that_counts_no_refusals_what_crosses_one_is_told_by_the_time(daemon, link, skipped):
    daemon.deliver("s1", delivery(1))
    pump(link, lambda: link.outstanding)
    daemon.deliver("s1", delivery(2))
    link.refuse(delivery(1), "not_shown")
    pump(link, lambda: link.answers == 2)
    assert daemon.next("deliver_nak", id=delivery(2).id)["code"] == "hold"
    skipped.append(REFUSAL_PAUSE_SECONDS / 2)
    link.exchange()
    daemon.deliver("s1", delivery(1), delivery(2))
    pump(link, lambda: link.outstanding == [delivery(1), delivery(2)])


def test_what_a_stalled_daemon_sent_before_it_read_a_refusal_is_handed_back_however_late(daemon, link, skipped):
    def deliver(number, heard):
        daemon.tell("s1", t="deliver", refusals_heard=heard, **delivery(number)._asdict())

    assert daemon.next("register")["features"] == [COUNTS_REFUSALS]
    deliver(1, heard=0)
    pump(link, lambda: link.outstanding)
    link.refuse(delivery(1), "not_shown")
    skipped.append(60)
    link.exchange()
    deliver(2, heard=0)
    pump(link, lambda: link.outstanding or link.answers == 2)
    assert link.outstanding == []
    deliver(1, heard=2)
    pump(link, lambda: link.outstanding == [delivery(1)])


def test_a_new_connection_counts_its_refusals_from_zero(daemon, link, skipped):
    daemon.deliver("s1", delivery(1))
    pump(link, lambda: link.outstanding)
    link.refuse(delivery(1), "not_shown")
    link.close()
    skipped.append(1)
    pump(link, lambda: link.registered)
    daemon.tell("s1", t="deliver", refusals_heard=0, **delivery(1)._asdict())
    pump(link, lambda: link.outstanding == [delivery(1)])


def test_it_registers_again_with_its_present_status_after_a_restart(daemon, link, skipped):
    daemon.deliver("s1", delivery(1))
    pump(link, lambda: link.outstanding)
    daemon.stop()
    pump(link, lambda: not link.registered)
    assert link.outstanding == []
    link.report(busy=True)
    daemon.start()
    skipped.append(1)
    pump(link, lambda: link.registered)
    assert daemon.next("register", status="busy")["session_id"] == "s1"


def test_edits_wait_a_minute_for_a_daemon_that_is_away(daemon, link, skipped):
    link.close()
    link.report_edits(["/stale"])
    skipped.append(61)
    link.report_edits(["/fresh"])
    pump(link, lambda: link.registered)
    assert daemon.next("edited")["paths"] == ["/fresh"]
