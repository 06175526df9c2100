"""Every request is answered at the hub's doors, whatever value it holds. FUZZ_EXAMPLES makes the search longer."""

import json
import os

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mesh.protocol.sockets import wire
from mesh.protocol.tools import TOOLS
from tests.support.basics import TIMEOUT, unique
from tests.support.http import fetch
from tests.support.ingest import event
from tests.support.plain_host import PlainHost, open_socket
from tests.support.strategies import AWKWARD_JSON, holding, json_texts

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 100))
ARGUMENTS = [(tool.name, each.name) for tool in TOOLS.values() for each in tool.arguments if not tool.waits]
FIELDS = [
    (tag, field)
    for tag, kind in wire.UP._types.items()
    for field in kind.__struct_encode_fields__
    if (tag, field) not in {("send", "id"), ("rpc", "rid"), ("name", "id")}
]


def with_each_awkward_value(*before):
    def decorate(test):
        for value in AWKWARD_JSON.values():
            test = example(*before, value)(test)
        return settings(max_examples=EXAMPLES)(test)

    return decorate


@pytest.fixture(autouse=True)
def no_failure_is_logged(mesh):
    yield
    assert "Traceback" not in mesh.logs()


@pytest.fixture
def host(mesh):
    host = PlainHost(mesh)
    with host.socket:
        yield host


def test_any_value_in_any_field_of_a_frame(host):
    @with_each_awkward_value(("send", "body"))
    @given(st.sampled_from(FIELDS), json_texts)
    def tell(place, value):
        tag, field = place
        id = f"tx_{os.urandom(6).hex()}" if tag == "send" else 7
        frame = {"t": tag, "id": id, "rid": id, "from": host.address, "to": host.address, "body": "hi", "agent": "eve"}
        host.socket.send(holding(frame | {"method": "check_inbox", "spool": "s", "agent_id": "ag_1"}, field, value))
        if answers := {"send": ["send_ack", "send_nak"], "rpc": ["rpc_result"], "name": ["name_ack"]}.get(tag):
            answer = host.expect(*answers)
            assert id in (answer.get("id"), answer.get("rid"))

    tell()
    assert host.rpc("no_such_tool")["error"]["code"] == "invalid_argument"


def test_any_value_in_a_roster(host):
    @with_each_awkward_value("title")
    @given(st.sampled_from(wire.RosterEntry.__struct_encode_fields__), json_texts)
    def tell(field, value):
        entry = holding({"name": "zed", "agent_id": "ag_zed"}, field, value)
        host.socket.send(b'{"t": "roster", "partial": true, "agents": [%s]}' % entry)
        assert "result" in host.rpc("check_inbox")

    tell()


def test_any_argument_from_a_host_or_a_guest(mesh, host):
    guest = mesh.guest()

    @with_each_awkward_value(("read_inbox", "after"))
    @given(st.sampled_from(ARGUMENTS), json_texts)
    def call(argument, value):
        tool, name = argument
        required = {each.name: "eve" for each in TOOLS[tool].arguments if each.required}
        arguments = holding(required, name, value)
        host.socket.send(holding({"t": "rpc", "rid": 7, "method": tool, "agent": "eve"}, "params", arguments))
        assert host.expect("rpc_result", rid=7).get("error", {}).get("status", 0) < 500

        request = {"jsonrpc": "2.0", "id": 7, "method": "tools/call"}
        for body in (
            holding(request, "params", holding({"name": tool}, "arguments", arguments)),
            holding(request, "params", holding({"name": "whoami"}, "_meta", value)),
            holding(request | {"method": "tools/list"}, "id", value),
        ):
            status, answer = fetch(f"{mesh.url}/mcp", body, guest.headers)
            assert status in (200, 202, 400) and b'"internal"' not in answer, answer[:300]

    call()


def test_any_value_in_an_event_or_an_enrolment(mesh):
    source = mesh.source(mesh.beta.bare_agent().address)

    @with_each_awkward_value("meta")
    @given(st.sampled_from([*json.loads(event()), "user", "trigger", "reply_url", "meta", "kind", "other"]), json_texts)
    def post(field, value):
        for member in (value, b'{"key": %s}' % value):
            assert source.post(holding(json.loads(event()), field, member))[0] in (200, 202, 400)

    post()
    code = mesh.hub.cli("host", "add", unique("new"))["code"]
    for value in AWKWARD_JSON.values():
        status, _ = fetch(mesh.url + wire.ENROL_PATH, holding({"code": code}, "daemon_ver", value))
        assert status in (200, 400, 401, 413)


@pytest.mark.parametrize("odd", ["%00", "%ff", "%ed%a0%bd", "9" * 5000, "a.1e999", "../.."])
def test_any_path_query_or_token(mesh, odd):
    routes = ["ingest/", "hooks/slack/", "api/uploads/", "api/downloads/", "static/", "admin/", "api/wake?", "mcp?", ""]
    for route in routes:
        for method in ("GET", "POST", "PUT"):
            headers = {"Authorization": f"Bearer \xff{odd}", "Cookie": f"transit_session={odd}"}
            assert 200 <= fetch(f"{mesh.url}/{route}{odd}", b"{}", headers, method)[0] < 500, (method, route)


def test_a_hello_that_cannot_be_read_is_refused(mesh, host):
    for value in AWKWARD_JSON.values():
        with open_socket(mesh.url, host.granted["device_token"]) as socket:
            socket.send(holding({"t": "hello"}, "proto", value))
            assert json.loads(socket.recv(TIMEOUT))["t"] == "hello_err"
