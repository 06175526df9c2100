"""Past a limit the answer is a refusal, and the process does not grow with the number of refusals."""

import contextlib
import json
import os
import resource
import select
import socket

import psutil
import pytest

from mesh.protocol.limits import CONNECTIONS_PER_CLIENT, MIB
from tests.support.agents import Refused
from tests.support.basics import TIMEOUT, until
from tests.support.http import fetch

SETTINGS = {"TRANSIT_SEND_RATE": "0.5"}
CONNECTIONS = 4096


def memory(node):
    return psutil.Process(node.process.pid).memory_info().rss


def outcomes(sender, to, count):
    for _ in range(count):
        try:
            yield sender.send_message(to=to, message="x" * 60_000)["status"]
        except Refused as refused:
            yield refused.code


@pytest.fixture
def many_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY and hard < 2 * CONNECTIONS:
        pytest.skip(f"needs {2 * CONNECTIONS} open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (2 * CONNECTIONS, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@contextlib.contextmanager
def turning_away_the_excess(node, family, address, limit):
    """`limit` is how many more connections the node takes."""

    def connect(stack):
        connection = stack.enter_context(socket.socket(family))
        connection.connect(address)
        return connection

    def is_closed(connection, seconds):
        watched = select.poll()
        watched.register(connection, select.POLLIN)
        return bool(watched.poll(1000 * seconds)) and connection.recv(1) == b""

    with contextlib.ExitStack() as held:
        first, *_, last = [connect(held) for _ in range(limit)]
        assert is_closed(connect(held), TIMEOUT) and not is_closed(last, 0)
        before = memory(node)
        for _ in range(200):
            with contextlib.ExitStack() as one_more:
                assert is_closed(connect(one_more), TIMEOUT)
        assert memory(node) - before < 8 * MIB
        assert not is_closed(first, 0)
        yield


def test_a_daemon_turns_away_a_clients_connections_past_its_limit(mesh, many_descriptors):
    path = os.path.realpath(mesh.beta.data / "agent.sock")
    with turning_away_the_excess(mesh.beta, socket.AF_UNIX, path, CONNECTIONS_PER_CLIENT):
        assert mesh.beta.bare_session().register()["t"] == "registered"


def test_a_hub_turns_away_connections_past_its_limit(mesh, many_descriptors):
    port = int(mesh.hub.command[mesh.hub.command.index("--port") + 1])
    hub = psutil.Process(mesh.hub.process.pid)
    links = [each for each in hub.net_connections() if each.raddr and each.laddr.port == port]
    with turning_away_the_excess(mesh.hub, socket.AF_INET, ("127.0.0.1", port), CONNECTIONS - len(links)):
        pass
    until(lambda: fetch(f"{mesh.url}/healthz")[0] == 200, "the hub")


@pytest.mark.parametrize("kind", ["agent", "guest"])
def test_a_flood_of_sends_is_refused_and_kept_nowhere(mesh, kind):
    recipient = mesh.hub.bare_agent()
    sender = mesh.beta.bare_agent() if kind == "agent" else mesh.guest("--contact", recipient.address)
    judge = mesh.beta if kind == "agent" else mesh.hub
    answers = list(outcomes(sender, recipient.address, 50))
    before = memory(judge)
    answers += outcomes(sender, recipient.address, 300)
    assert memory(judge) - before < 12 * MIB  # of the 18 MB that were sent
    assert answers.count("rate_limited") > 250
    accepted = len(answers) - answers.count("rate_limited")
    until(lambda: recipient.check_inbox()["latest_seq"] == accepted, "what was accepted")


def test_guessing_enrolment_codes_is_throttled(mesh):
    def enrol(code):
        body = json.dumps({"code": code}).encode()
        return fetch(f"{mesh.url}/api/daemon/enroll", body, {"Content-Type": "application/json"})[0]

    code = mesh.hub.cli("host", "add", "awaited")["code"]
    answers = [enrol(f"guess-{number}") for number in range(40)]
    assert answers[:10] == [401] * 10
    assert answers.count(429) >= 25
    assert until(lambda: enrol(code) == 200, "the right code, after a pause")
