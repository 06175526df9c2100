"""Same-host messages that are quiet, or under the wake limit. The test speaks for the hub."""

import pytest

from mesh.protocol import limits, schedules
from mesh.protocol.sockets import wire
from tests.support.daemon import HOST, SteppedDaemon

BOB = f"bob@{HOST}"


class Host(SteppedDaemon):
    """A daemon with the agents ann, cat and bob. It plays bob's adapter."""

    harness = "test"

    def __init__(self):
        super().__init__()
        self.ann, self.cat, self.bob = (self.run(self.daemon.registry.pull_as, n, "") for n in ("ann", "cat", "bob"))
        self.connect()
        self.attach(keeps_quiet=False)

    def attach(self, keeps_quiet):
        self.keeps_quiet = keeps_quiet
        self.pushed = []
        self.run(self.daemon.router.attach, self.bob, self)

    def push(self, delivery):
        self.pushed.append((delivery.envelope.split("\n")[1], delivery.wake))

    def tell(self, sender, body, **more):
        self.send(sender, BOB, body, **more)
        self.commit()

    def let_hub_take_all(self):
        sends = [frame for frame in self.take() if isinstance(frame, wire.Send)]
        for send in sends:
            self.hear(wire.SendAck(send.id))
        return sends


@pytest.fixture
def host():
    host = Host()
    yield host
    host.close()


def test_a_quiet_message_takes_the_short_cut_only_to_an_adapter_that_keeps_quiet(host):
    host.tell(host.ann, "fyi", wake=False)
    assert host.pushed == []
    host.attach(keeps_quiet=True)
    assert host.pushed == [("fyi", False)]


def test_quiet_messages_fill_the_window_against_each_other_but_not_against_one_that_wakes(host):
    host.attach(keeps_quiet=True)
    host.cut()
    quiet = [(f"fyi {number}", False) for number in range(limits.DELIVERY_WINDOW + 1)]
    for body, _ in quiet:
        host.tell(None, body, wake=False)
    assert host.pushed == quiet[:-1]
    host.tell(host.cat, "act")
    assert host.pushed == [*quiet, ("act", True)]


def test_nothing_takes_the_short_cut_past_a_quiet_message_from_any_sender(host):
    host.tell(host.ann, "fyi", wake=False)
    host.tell(host.cat, "act")
    assert (host.pushed, [send.offered for send in host.let_hub_take_all()]) == ([], [False, False])


def test_a_message_waits_for_a_hub_that_holds_quiet_ones_only_as_long_as_its_sender_does(host):
    host.hear(wire.QuietHeld(host.bob.id, held=True))
    host.tell(host.ann, "act")
    assert host.pushed == []
    host.wait(limits.SEND_TIMEOUT_SECONDS + 0.1)
    assert host.pushed == [("act", True)]


def test_the_short_cut_opens_again_once_the_hub_holds_nothing(host):
    host.hear(wire.QuietHeld(host.bob.id, held=True))
    host.hear(wire.QuietHeld(host.bob.id, held=False))
    host.tell(host.ann, "act")
    assert host.pushed == [("act", True)]


@pytest.mark.parametrize("keeps_quiet", [False, True])
def test_with_the_hub_away_any_number_of_quiet_messages_go_ahead_of_one_that_wakes(host, keeps_quiet):
    host.attach(keeps_quiet)
    bodies = [f"fyi {number}" for number in range(2 * limits.DELIVERY_WINDOW + 2)]
    for body in bodies[:-1]:
        host.tell(host.ann, body, wake=False)
    host.let_hub_take_all()
    host.cut()
    host.tell(host.cat, bodies[-1], wake=False)
    assert len(host.pushed) == (limits.DELIVERY_WINDOW if keeps_quiet else 0)
    host.tell(host.ann, "act")
    assert host.pushed == [*((body, False) for body in bodies), ("act", True)]


def test_a_quiet_message_that_the_hub_has_closed_is_not_delivered_in_its_absence(host):
    host.tell(host.ann, "cancelled", wake=False)
    host.hear(wire.QuietHeld(host.bob.id, held=True))
    host.let_hub_take_all()
    host.hear(wire.QuietHeld(host.bob.id, held=False))
    host.wait(schedules.HOLD_SECONDS + 0.1)
    [question] = [frame for frame in host.take() if isinstance(frame, wire.Rpc)]
    host.hear(wire.RpcResult(question.rid, {"ids": []}))
    host.cut()
    host.tell(host.ann, "act")
    assert host.pushed == [("act", True)]


def test_what_one_adapter_kept_quiet_does_not_wake_the_next(host):
    host.attach(keeps_quiet=True)
    host.tell(host.ann, "fyi", wake=False)
    host.cut()
    host.attach(keeps_quiet=False)
    assert host.pushed == []


def test_the_hub_applies_the_wake_limit_and_the_daemon_goes_on_from_its_count_while_it_is_away(host):
    host.attach(keeps_quiet=True)
    host.hear(wire.Briefing(0, 0, wake_limit=2))
    host.hear(wire.Deliver("tx_1", "bob", "\nfar", host.bob.id, counted=True))
    host.tell(host.ann, "one")
    assert host.pushed == [("far", True)]
    host.cut()
    host.tell(host.ann, "two")
    host.tell(None, "the operator's")
    host.wait(limits.WAKE_LIMIT_SECONDS)
    host.tell(host.ann, "three")
    assert host.pushed[1:] == [("one", True), ("two", False), ("the operator's", True), ("three", True)]


def test_a_spooled_post_has_no_count_of_recipients(host):
    host.cut()
    call = host.send(host.ann, "#ops", "hello")
    host.commit()
    assert call.result()["recipients"] is None
