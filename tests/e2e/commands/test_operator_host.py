"""The hub's commands, typed on an operator's own machine."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mesh.protocol import limits
from tests.support.basics import TIMEOUT, unique, until
from tests.support.http import Endpoint
from tests.support.mesh import Node


def operator_host(mesh):
    node = Node(mesh, unique("laptop"))
    node.cli("enroll", "--url", mesh.url, "--code", mesh.hub.cli("host", "add", node.name, "--operator")["code"])
    node.start()
    until(lambda: node.run("host", "list").returncode == 0, "the link")
    return node


@pytest.fixture
def laptop(mesh):
    return operator_host(mesh)


def outcome(node, *command):
    done = node.run(*command)
    return done.returncode, done.stdout, done.stderr


def test_output_and_errors_are_those_of_the_hub(mesh, laptop):
    room, guest = unique("ops"), laptop.cli("agent", "add", unique("guest"))["address"]
    laptop.cli("room", "create", room)
    laptop.cli("room", "add", room, guest)
    sent = laptop.cli("send", f"#{room}", "grüße\n\x1b[31m", "--as-operator")["id"]
    working = [["room", "log", room], ["delivery", "show", sent, "--json"], ["integration", "kinds"], ["prune"]]
    failing = [["room", "create", room, "--json"], ["name", "release", guest], ["delivery", "list", "--state", "x"]]
    working += [["contact", "list"], ["request", "list", "--json"]]
    failing += [["screen", guest]]
    for command in working + failing:
        there = outcome(laptop, *command)
        assert there == outcome(mesh.hub, *command)
        assert (there[0] == 0) == (command in working)
    assert not (laptop.data / "ledger.sqlite3").exists()


def test_an_output_larger_than_a_frame_arrives_whole(mesh, laptop):
    for _ in range(11):
        values = "--set=instructions=" + "\U0001f600" * 8000
        laptop.cli("integration", "add", "ingest", unique("ci"), "--target", "operator", values)
    there = outcome(laptop, "integration", "list", "--json")
    assert len(there[1]) > limits.FRAME_BYTES
    assert there == outcome(mesh.hub, "integration", "list", "--json")


def test_a_change_is_logged_with_the_hosts_name_and_values_are_read_where_they_are_typed(mesh, laptop):
    bob = mesh.beta.bare_agent()
    bob.acks = False
    sent = laptop.cli("send", bob.address, "hello", "--as-operator")["id"]
    laptop.cli("delivery", "cancel", sent)
    assert f"cancelled by host {laptop.name}" in json.dumps(mesh.hub.cli("delivery", "show", sent)["timeline"])
    name, secret = unique("ci"), "typed-on-the-laptop-and-long-enough"
    add = ["integration", "add", "ingest", name, "--target", bob.address, "--set=secret=-", "--set=instructions=env:A"]
    laptop.cli(*add, env={"A": "from the laptop"}, stdin=secret.encode())
    assert mesh.hub.cli("integration", "show", name)["settings"]["instructions"] == "from the laptop"
    assert secret not in mesh.logs()


def test_other_hosts_are_told_where_the_hub_is_and_local_commands_stay_local(mesh, laptop):
    assert mesh.beta.fails("room", "list") == f"This machine is not the hub; run this command on the hub, {mesh.url}.\n"
    assert mesh.beta.bare_session(as_operator=True).refusal("operation", name="room.list") == "forbidden"
    assert laptop.bare_agent().refusal("operation", name="room.list") == "invalid_argument"
    assert "not the hub" in laptop.fails("backup", mesh.root / "hub.zip")
    assert laptop.cli("name", "pin", "lead")["address"] == f"lead@{laptop.name}"


def test_a_slow_operation_holds_up_no_message_and_no_other_command(mesh, laptop):
    may_answer = threading.Event()
    service = Endpoint(lambda path, body: (may_answer.wait(TIMEOUT), (401, {"ok": False}))[1])
    settings = {"bot_token": "1:a", "allowed_user_ids": "1", "webhook_secret": unique("s"), "api_url": service.url}
    name = mesh.integration("telegram", "operator", **settings)["name"]
    ann, bob = laptop.bare_agent(), mesh.beta.bare_agent()
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(laptop.fails, "integration", "test", name)
        until(lambda: service.requests, "the call to the service")
        assert ann.send_message(to=bob.address, message="meanwhile")["id"] == bob.receive().id
        laptop.cli("room", "create", unique("ops"))
        assert not slow.done()
        may_answer.set()
        assert slow.result() == mesh.hub.fails("integration", "test", name)
    service.shutdown()


def test_with_the_hub_or_the_daemon_away_it_fails_in_one_sentence(own_mesh):
    laptop = operator_host(own_mesh)
    own_mesh.hub.kill()
    until(lambda: not laptop.cli("status")["connected"], "the link's end")
    away = laptop.fails("room", "create", "ops")
    assert away.count("\n") == 1 and own_mesh.url in away and "nothing was done" in away
    laptop.kill()
    assert "transit daemon" in laptop.fails("room", "list")
