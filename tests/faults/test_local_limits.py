"""No process on a host can keep the others from the daemon, or make it grow without bound."""

import contextlib
import json
import os
import socket
from collections import Counter

import psutil
import pytest

from mesh.protocol import limits
from mesh.protocol.limits import MIB
from tests.support.basics import TIMEOUT, until


@pytest.fixture
def greedy(mesh):
    """A session that may do what it likes. Afterwards another one must still be served."""
    other = mesh.beta.bare_agent()
    yield mesh.beta.bare_agent()
    id = other.send_message(to=other.address, message="unharmed")["id"]
    assert other.receive().id == id and other.check_inbox()["latest_seq"] == 1


def line(**frame):
    return json.dumps(frame).encode() + b"\n"


def call(rid, method, **params):
    return line(t="call", rid=rid, method=method, params=params)


def memory(node):
    return psutil.Process(node.process.pid).memory_info().rss


def connect(stack, session, name="transit.sock"):
    connection = stack.enter_context(session.connect(name))
    connection.settimeout(TIMEOUT)
    return connection


def test_an_agents_waits_past_its_limit_are_refused_at_once_on_any_connection(mesh, greedy):
    with contextlib.ExitStack() as stack:
        first, second = connect(stack, greedy), connect(stack, greedy)
        first.sendall(b"".join(call(rid, "wait_for_message", timeout_seconds=600) for rid in range(1000)))
        answers = map(json.loads, first.makefile("rb"))
        for rid in range(limits.HUB_CALLS_PER_AGENT, 1000):
            answer = next(answers)
            assert (answer["rid"], answer["error"]["code"]) == (rid, "rate_limited")
        second.sendall(call(1, "check_inbox"))
        assert json.loads(second.recv(4096))["error"]["code"] == "rate_limited"
        assert mesh.beta.bare_agent().check_inbox()["open"] == 0


@pytest.mark.parametrize(
    ("length", "allowed"), [(1000, limits.CALLS_PER_CLIENT), (MIB // 2, limits.CALL_BYTES_PER_CLIENT // (MIB // 2))]
)
def test_a_clients_calls_past_its_limit_are_refused_whichever_agents_it_calls_as(mesh, greedy, length, allowed):
    def wait_as(number):
        caller = {"name": f"puller-{length}-{number // 50}"}
        wait = line(t="call", rid=number, method="wait_for_message", params={"timeout_seconds": 600}, caller=caller)
        return wait.rstrip().ljust(length) + b"\n"

    with contextlib.ExitStack() as stack:
        script = mesh.beta.bare_session()
        first, second = connect(stack, script), connect(stack, script)
        first.sendall(b"".join(map(wait_as, range(allowed + 1))))
        assert json.loads(first.recv(4096))["rid"] == allowed
        second.sendall(call(1, "status"))
        assert json.loads(second.recv(4096))["error"]["code"] == "rate_limited"


def test_a_client_that_never_reads_loses_its_connection(mesh, greedy):
    flood = b"".join(call(letter * 60_000, "whoami") for letter in "abcdefghijklmnop")
    before = memory(mesh.beta)
    with contextlib.ExitStack() as stack, pytest.raises(ConnectionError):
        connection = connect(stack, greedy)
        for _ in range(300):
            connection.sendall(flood)
            assert memory(mesh.beta) - before < 3 * limits.BUFFERED_BYTES_PER_SOCKET


def test_unfinished_lines_on_many_connections_cost_only_their_client(mesh, greedy):
    before = memory(mesh.beta)
    with contextlib.ExitStack() as stack:
        slow = connect(stack, mesh.beta.bare_agent())
        slow.sendall(call(1, "whoami").rstrip().ljust(MIB))
        for _ in range(200):
            with contextlib.suppress(ConnectionError):
                connect(stack, greedy).sendall(b" " * (MIB - 1))
        assert memory(mesh.beta) - before < 2 * limits.BUFFERED_BYTES_PER_SOCKET
        slow.sendall(b"\n")
        assert "result" in json.loads(slow.recv(4096))


def test_a_line_is_refused_as_soon_as_it_is_too_long_and_the_rest_is_not_kept(mesh, greedy):
    with contextlib.ExitStack() as stack:
        connection = connect(stack, greedy)
        connection.sendall(call("long", "whoami").rstrip().ljust(limits.FRAME_BYTES + 1))
        answer = json.loads(connection.recv(4096))
        assert (answer["rid"], answer["error"]["code"]) == ("long", "invalid_argument")
        before = memory(mesh.beta)
        for _ in range(100):
            connection.sendall(b"x" * MIB)
        assert memory(mesh.beta) - before < 8 * MIB
        connection.sendall(b"\n" + call("next", "whoami"))
        assert json.loads(connection.recv(4096))["rid"] == "next"


def test_a_flood_of_statuses_ends_with_the_last_one_at_the_hub(mesh, greedy):
    frames = (line(t="status", status="busy", title=f"step {n}", capability=greedy.capability) for n in range(40_000))
    greedy.adapter.sendall(b"".join(frames))
    until(lambda: greedy.list_agents(query="step 39999")["agents"], "the last title")
    assert mesh.beta.log.read_text().count("Connected to") == 1


def test_a_process_that_registers_without_end_is_refused(mesh, greedy):
    register = line(t="register", proto=1, harness="not a name", session_id="s", pid=os.getpid())
    with contextlib.ExitStack() as stack:
        connection = connect(stack, greedy, "agent.sock")
        connection.sendall(register * 2 * limits.LIVE_AGENTS_PER_HOST)
        connection.shutdown(socket.SHUT_WR)
        codes = Counter(json.loads(answer)["code"] for answer in connection.makefile("rb"))
    assert codes["invalid_argument"] >= limits.LIVE_AGENTS_PER_HOST - 1 and codes["rate_limited"]
