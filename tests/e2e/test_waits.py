"""An entry that `wait_for_message` returns is closed only once its caller has the answer."""

import contextlib
import json
import os
import select
import signal

import pytest

from tests.support.basics import TIMEOUT, until


@pytest.fixture
def sender(mesh):
    return mesh.hub.bare_agent()


def state_of(id, sender):
    return sender.message_status(id=id)["recipients"][0]["state"]


def tell(connection, **frame):
    connection.sendall(json.dumps(frame).encode() + b"\n")


@contextlib.contextmanager
def answered_wait(session, sender, **fields):
    """Gives a connection on which the answer to a wait lies unread, and the id of the entry in it."""
    with session.connect("transit.sock") as connection:
        tell(connection, t="call", rid=1, method="wait_for_message", params={"timeout_seconds": 600}, **fields)
        tell(connection, t="call", rid=2, method="check_inbox")
        assert json.loads(connection.recv(4096))["rid"] == 2
        id = sender.send_message(to=session.address, message="awaited")["id"]
        assert select.select([connection], [], [], TIMEOUT)[0]
        session.check_inbox()  # A receipt would reach the hub before this does.
        assert state_of(id, sender) == "queued"
        yield connection, id


@pytest.mark.parametrize("confirms", [False, True])
def test_it_is_closed_and_not_pushed_once_the_caller_has_it(mesh, sender, confirms):
    bob = mesh.beta.bare_agent()
    with answered_wait(bob, sender, confirms=confirms) as (connection, id):
        assert id.encode() in connection.recv(4096)
        if confirms:
            tell(connection, t="shown", rid=1)
    later = sender.send_message(to=bob.address, message="later")["id"]
    assert (bob.receive().id, state_of(id, sender)) == (later, "injected")


@pytest.mark.parametrize("end", ["never read", "never confirmed", "cancelled"])
def test_otherwise_it_is_pushed_ahead_of_what_follows(mesh, sender, end):
    bob = mesh.beta.bare_agent()
    with answered_wait(bob, sender, confirms=end == "never confirmed") as (connection, id):
        later = sender.send_message(to=bob.address, message="later")["id"]
        if end == "cancelled":
            tell(connection, t="cancel", rid=1)
        if end != "never read":
            connection.recv(4096)
    assert [bob.receive().id, bob.receive().id] == [id, later]


def test_it_comes_again_when_a_session_that_was_suspended_in_its_wait_is_resumed_elsewhere(mesh, sender, bob):
    call = {"name": "wait_for_message", "arguments": {"timeout_seconds": 600}}
    bob._write({"jsonrpc": "2.0", "id": "wait", "method": "tools/call", "params": call})
    bob.check_inbox()
    os.killpg(bob.process.pid, signal.SIGSTOP)
    id = sender.send_message(to=bob.address, message="while it is stopped")["id"]
    resumed = mesh.beta.bare_agent(bob.address.partition("@")[0], session_id=bob.session_id)
    assert resumed.receive().id == id


def test_it_comes_again_when_the_daemon_dies_with_the_answer_unread(own_mesh):
    beta = own_mesh.host("beta")
    bob = beta.bare_agent()
    with answered_wait(bob, own_mesh.hub.bare_agent()) as (_, id):
        beta.kill()
    beta.start()
    until(lambda: bob.register()["t"] == "registered", "the daemon")
    assert bob.receive().id == id


def test_a_guests_wait_closes_nothing(mesh, sender):
    guest = mesh.guest("--contact", sender.address)
    sender.send_message(to=guest.address, message="hello")
    assert guest.wait_for_message()["entries"] == guest.read_inbox()["entries"] != []
