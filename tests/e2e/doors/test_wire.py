"""`transit-wire/1` and the local sockets from outside: a plain daemon, a dishonest one, and bad bytes."""

import contextlib
import json
import os
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed, InvalidStatus

from mesh.protocol.limits import CALLS_PER_AGENT
from mesh.protocol.sockets import agent, local, wire
from mesh.protocol.tools import TOOLS
from tests.support.agents import Refused
from tests.support.basics import TIMEOUT, has, unique
from tests.support.http import fetch
from tests.support.plain_host import PlainHost, open_socket
from tests.support.strategies import json_values

JUNK = [b"\xff\xfe", b"[]", b"{", b'{"t": 5}', b'{"t": "send"}', b'{"t": "register"}', b"[" * 200_000, b"x" * 3_000_000]


@pytest.fixture(scope="module")
def _host(shared_mesh):
    host = PlainHost(shared_mesh)
    yield host
    host.socket.close()


@pytest.fixture
def host(_host):
    _host.socket.close()
    _host.greet()
    return _host


def frames_of(vocabulary, **plausible):
    """Frames of every known type, whose fields are plausible or anything at all."""

    def frames(kind):
        fields = {
            name: json_values | st.sampled_from(plausible.get(name, [1])) for name in kind.__struct_encode_fields__
        }
        likely = {name: st.sampled_from(plausible[name]) for name in fields if name in plausible}
        tag = {"t": st.just(kind.__struct_config__.tag)}
        return st.builds(dict.__or__, st.fixed_dictionaries(tag | likely), st.fixed_dictionaries({}, optional=fields))

    return st.one_of([frames(kind) for kind in vocabulary._types.values()])


def assert_no_failure_was_logged(mesh):
    for node in (mesh.hub, mesh.beta):
        assert "Traceback" not in node.log.read_text(), node.log.read_text()[-3000:]


def test_a_host_that_reads_late_gets_every_answer_whole(mesh, host):
    bob, body = mesh.beta.bare_agent(), "é" * 30_000
    id = host.send(bob.address, body=body)["id"]
    for rid in range(CALLS_PER_AGENT):  # far more than the sockets hold
        host.tell(t="rpc", rid=rid, method="read_message", params={"id": id}, agent="eve")
    host.tell(**{"t": "send", "id": f"tx_{os.urandom(6).hex()}", "from": host.address, "to": bob.address, "body": "hi"})
    assert [bob.receive().body[:2] for _ in range(2)] == ["éé", "hi"]
    bob.check_inbox()  # which queues behind those calls, so the hub has now answered them
    answers = {frame["rid"]: frame for frame in (host.expect("rpc_result") for _ in range(CALLS_PER_AGENT))}
    assert all(answers[rid]["result"]["body"] == body for rid in range(CALLS_PER_AGENT))


def test_the_core_frames_are_enough_to_be_a_host(mesh, host):
    bob = mesh.beta.bare_agent()
    ack = host.send(bob.address)
    assert host.send(bob.address, id=ack["id"])["t"] == ack["t"] == "send_ack"
    assert host.send(bob.address, id=ack["id"], body="other")["code"] == "id_conflict"
    assert has(bob.receive().attrs, {"id": ack["id"], "from": host.address, "ts": "2026-01-02T03:04:05.678Z"})

    id = bob.send_message(to=host.address, message="back")["id"]
    assert "\nback\n" in host.expect("deliver", id=id, agent="eve")["envelope"]
    host.tell(t="deliver_ack", id=id, agent="eve")
    assert host.rpc("read_message", {"id": id})["result"]["state"] == "injected"


def test_a_host_cannot_send_as_acknowledge_for_or_read_the_mail_of_anothers_agent(mesh, host):
    ann, bob = mesh.hub.bare_agent(), mesh.beta.bare_agent()
    bob.acks = False
    id, name = ann.send_message(to=bob.address, message="private")["id"], bob.address.split("@")[0]

    for forged in (bob.address, "operator@transit", "transit@transit", "x@guest"):
        assert host.send(ann.address, **{"from": forged})["code"] == "forbidden"
    for claim in ({"agent": bob.address}, {"agent": name}, {"agent": "operator@transit"}, {"agent_id": "operator"}):
        host.tell(t="deliver_ack", id=id, **claim)
        host.tell(t="deliver_nak", id=id, code="no", retryable=False, **claim)
        for method, params in (("read_message", {"id": id}), ("read_inbox", {}), ("admin", {})):
            assert "error" in host.rpc(method, params, **claim), (method, claim)
    assert host.rpc("read_message", {"id": id})["error"]["code"] == "not_found"
    assert ann.message_status(id=id)["recipients"][0]["state"] == "queued" and ann.check_inbox()["latest_seq"] == 0

    bob.block_contact(address=host.address)
    assert host.send(bob.address, to_agent_id="ag_claimed")["code"] == "contact_required"


def test_a_wrong_token_host_or_version_is_turned_away_and_a_revoked_host_gets_4001(mesh):
    with pytest.raises(InvalidStatus):
        open_socket(mesh.url, "trd_wrong")
    host = PlainHost(mesh)
    for hello, code in (({"proto": 2}, "unsupported_proto"), ({"proto": 1, "host": "beta"}, "host_mismatch")):
        with open_socket(mesh.url, host.granted["device_token"]) as other:
            other.send(json.dumps({"t": "hello"} | hello))
            assert has(json.loads(other.recv(TIMEOUT)), {"t": "hello_err", "code": code})
    mesh.hub.cli("host", "revoke", host.name)
    with pytest.raises(ConnectionClosed) as closed:
        host.expect("nothing")
    assert closed.value.rcvd.code == 4001


def test_a_bad_frame_fails_alone_on_the_wire(mesh, host):
    bob = mesh.beta.bare_agent()
    for junk in JUNK:
        host.socket.send(junk)
    assert host.send(bob.address, body="x" * 2_000_000)["code"] == "body_too_large"
    bodies = ["first", "a\0b", 5, "last"]
    sends = [
        {"t": "send", "id": f"tx_{n:012x}", "from": host.address, "to": bob.address, "body": b}
        for n, b in enumerate(bodies)
    ]
    host.tell(t="batch", frames=sends)
    answers = {frame["id"]: frame.get("code") for frame in (host.expect("send_ack", "send_nak") for _ in sends)}
    assert [answers[send["id"]] for send in sends] == [None, "invalid_argument", "invalid_argument", None]
    assert [bob.receive().body, bob.receive().body] == ["first", "last"]


def test_a_bad_line_fails_alone_on_the_local_sockets(mesh):
    bob = mesh.beta.bare_agent()
    bob.adapter.sendall(b"\n".join(JUNK) + b"\n")
    with bob.connect("transit.sock") as connection:
        connection.sendall(b"\n".join([*JUNK, b'{"t": "call", "rid": "last", "method": "whoami"}\n']))
        answer = next(each for each in map(json.loads, connection.makefile("rb")) if each["rid"] == "last")
    bob.send_message(to=answer["result"]["address"], message="unharmed")
    assert bob.receive().body == "unharmed"
    for body in [*JUNK[:-1], b"", b'{"code": {}}', b'{"code": "\\u0000"}']:
        assert fetch(f"{mesh.url}{wire.ENROL_PATH}", body)[0] in (400, 401, 413)


def test_any_frame_on_the_wire_leaves_the_hub_serving(mesh, host):
    ids, words = ["tx_0123456789ab", 1], ["eve", "ag_1", "ag_2"]
    plausible = {"id": ids, "rid": [1], "agent": words, "agent_id": words, "name": words, "spool": words}
    plausible |= {"from": [host.address], "to": [host.address, "#ops", "eve"], "body": ["hi"], "to_agent_id": words}
    plausible |= {
        "method": ["still_queued", "check_inbox"],
        "agents": [[{"name": "eve", "cwd": "\0", "generation": 2}]],
    }

    @settings(max_examples=250)
    @given(frames_of(wire.UP, **plausible))
    def tell(frame):
        host.tell(**frame)

    tell()
    assert host.rpc("no_such_tool", agent="eve")["error"]["code"] == "invalid_argument"
    assert_no_failure_was_logged(mesh)


def test_any_frame_on_a_local_socket_leaves_the_daemon_serving(mesh):
    session = mesh.beta.bare_agent()
    plausible = {"proto": [1], "harness": ["pi"], "session_id": ["a", "b"], "pid": [session.process.pid], "rid": [1, 2]}
    plausible |= {"capability": [session.capability], "id": ["tx_0123456789ab"], "status": ["busy"], "tool": ["whoami"]}
    plausible |= {"method": ["whoami", "status"], "caller": [{"name": "\0", "cwd": "\0", "pane_id": "\0"}]}
    for vocabulary, name in ((local.FROM_CLIENT, "transit.sock"), (agent.FROM_ADAPTER, "agent.sock")):
        send_each(session, name, frames_of(vocabulary, **plausible))
    assert mesh.beta.bare_agent().whoami()["connected"]
    assert_no_failure_was_logged(mesh)


def send_each(session, name, frames):
    @settings(max_examples=150)
    @given(frames)
    def tell(frame):
        with session.connect(name) as connection, contextlib.suppress(OSError):
            connection.sendall(json.dumps(frame).encode() + b"\n")
            connection.shutdown(socket.SHUT_WR)
            connection.recv(65536)

    tell()


def test_any_arguments_to_any_tool_get_a_result_or_a_code_of_the_contract(mesh):
    session = mesh.beta.bare_agent()
    room = session.create_room(name=unique("fuzz"))["room"]
    id = session.send_message(to=session.address, message="seed")["id"]
    values = (
        st.sampled_from([session.address, room, id, "dlv_0123456789ab", "eve", 0, 1, 2**53, "0" * 64]) | json_values
    )

    @settings(max_examples=300)
    @given(st.sampled_from(sorted(TOOLS.keys() - {"wait_for_message"})), st.data())
    def call(tool, data):
        arguments = {
            each.name: data.draw(values) for each in TOOLS[tool].arguments if each.required or data.draw(st.booleans())
        }
        try:
            session.call(tool, arguments)
        except Refused as refused:
            assert 400 <= refused.error["status"] < 500, (tool, arguments, refused.error)

    call()
    assert_no_failure_was_logged(mesh)


def test_a_daemon_without_pacing_is_offered_no_batches_after_a_link_that_ended_within_a_frame(mesh, host):
    def offered(*features):
        """Opens a link, and leaves it in the middle of a frame."""
        with open_socket(mesh.process_url, host.granted["device_token"]) as socket:
            socket.send(json.dumps({"t": "hello", "proto": 1, "features": features}))
            greeting = json.loads(socket.recv(TIMEOUT))
            with socket.send_context():
                socket.protocol.send_text(b'{"t": "batch", "frames": [', fin=False)
            assert socket.ping().wait(TIMEOUT)
            socket.close_socket()
        return greeting["features"]

    assert ["batch" in offered(*features) for features in (["batch"], ["batch"], ["batch", "pacing"])] == [
        True,
        False,
        True,
    ]
