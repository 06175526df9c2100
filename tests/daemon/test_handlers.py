"""The tools that the daemon takes part in, with a hub that the test plays."""

import pytest

from mesh.daemon import handlers
from mesh.daemon.sessions.registry import Arrival
from mesh.protocol import limits
from mesh.protocol.sockets import wire
from mesh.protocol.tools import TOOLS
from tests.support.daemon import HOST


class Session:
    """A live session with its adapter."""

    harness = "pi"
    keeps_quiet = False

    def __init__(self, host, name):
        self.host, self.pushed = host, []
        session, _ = host.run(host.daemon.registry.register, Arrival("pi", name, None, asked_name=name))
        host.run(host.daemon.registry.connect, session, self)
        self.agent = session.agent
        host.commit()

    def push(self, delivery):
        self.pushed.append(delivery.id)

    def call(self, tool, **arguments):
        work = handlers.call_tool(self.host.daemon, self.agent, TOOLS[tool], arguments)
        return self.host.run(self.host.loop.create_task, work)

    def write_to(self, name, body):
        call = self.call("send_message", to=f"{name}@{HOST}", message=body)
        self.host.commit()
        self.host.wait(limits.SEND_TIMEOUT_SECONDS)
        return call.result()["id"]


def going_up(host, kind):
    return [frame for frame in host.take() if isinstance(frame, kind)]


@pytest.fixture
def answered_wait(host):
    """Bob's wait, to which the hub has given tx_1 and then pushed it."""
    bob = Session(host, "bob")
    call = bob.call("wait_for_message")
    [rpc] = going_up(host, wire.Rpc)
    host.hear(wire.RpcResult(rpc.rid, {"entries": [{"id": "tx_1", "state": "queued"}]}))
    host.hear(wire.Deliver("tx_1", "bob", "", bob.agent.id, seq=1))
    assert bob.pushed == going_up(host, wire.DeliverAck) == []
    return bob, call.result()


def test_an_entry_is_closed_once_the_caller_of_the_wait_has_it(host, answered_wait):
    bob, handover = answered_wait
    host.run(handover.settle, True)
    host.wait(limits.HANDOVER_SECONDS)
    assert (bob.pushed, [ack.id for ack in going_up(host, wire.DeliverAck)]) == ([], ["tx_1"])


def test_an_entry_is_pushed_if_the_caller_does_not_take_it_in_time(host, answered_wait):
    bob, handover = answered_wait
    host.wait(limits.HANDOVER_SECONDS - 0.1)
    assert bob.pushed == []
    host.wait(0.2)
    host.run(handover.settle, True)
    assert (bob.pushed, going_up(host, wire.DeliverAck)) == (["tx_1"], [])


def test_a_same_host_message_that_a_wait_held_is_pushed_when_the_link_is_cut(host):
    ann, bob = Session(host, "ann"), Session(host, "bob")
    wait = bob.call("wait_for_message")
    id = ann.write_to("bob", "hello")
    assert bob.pushed == []
    host.cut()
    assert (wait.exception().code, bob.pushed) == ("hub_unavailable", [id])


def test_a_hub_that_is_slow_to_answer_does_not_keep_a_same_host_message_from_being_read(host):
    ann, bob = Session(host, "ann"), Session(host, "bob")
    reading = bob.call("read_message", id=ann.write_to("bob", "long"))
    assert not reading.done()
    host.wait(limits.SEND_TIMEOUT_SECONDS)
    assert (reading.result()["body"], reading.result()["state"]) == ("long", "queued")


def test_an_agent_past_its_calls_at_the_hub_is_refused_and_no_other_is(host):
    ann, bob = Session(host, "ann"), Session(host, "bob")
    *allowed, excess = [ann.call("wait_for_message") for _ in range(limits.HUB_CALLS_PER_AGENT + 1)]
    assert excess.exception().code == "rate_limited"
    allowed.append(bob.call("check_inbox"))
    host.run(allowed.pop(0).cancel)
    allowed.append(ann.call("check_inbox"))
    assert not any(call.done() for call in allowed)
