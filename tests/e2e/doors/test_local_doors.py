"""Every request is answered, at `transit mcp` and on both of the daemon's sockets."""

import json
import os
import queue
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mesh.protocol.tools import TOOLS
from tests.support.basics import TIMEOUT, until
from tests.support.strategies import AWKWARD_JSON, json_texts

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 150))
ARGUMENTS = [(tool.name, each.name) for tool in TOOLS.values() for each in tool.arguments if not tool.waits]


def exchange(session, name, line):
    """Gives the first answer to a peer that sends one line and no more."""
    with session.connect(name) as connection:
        connection.settimeout(TIMEOUT)
        connection.sendall(line + b"\n")
        connection.shutdown(socket.SHUT_WR)
        return json.loads(connection.makefile("rb").readline())


def ask_mcp(session, params):
    """The id comes last, as it does from the TypeScript SDK."""
    answer = session._replies["asked"] = queue.SimpleQueue()
    session.process.stdin.write(b'{"method": "tools/call", "params": %s, "jsonrpc": "2.0", "id": "asked"}\n' % params)
    session.process.stdin.flush()
    return answer.get(timeout=TIMEOUT)


def register_line(session, field, value):
    fields = {"t": "register", "proto": 1, "harness": "pi", "session_id": "s", "pid": session.process.pid}
    fields.pop(field, None)
    return b'%s, "%s": %s}' % (json.dumps(fields).encode()[:-1], field.encode(), value)


@pytest.fixture(autouse=True)
def no_failure_is_logged(mesh):
    yield
    assert "Traceback" not in mesh.logs()


def test_an_awkward_argument_is_refused_at_both_doors(bob):
    for name, value in AWKWARD_JSON.items():
        arguments = b'{"after": %s}' % value
        call = b'{"t": "call", "method": "read_inbox", "params": %s, "rid": 7}' % arguments
        answer = exchange(bob, "transit.sock", call)
        assert (answer["rid"], answer["error"]["code"]) == (7, "invalid_argument"), name
        answer = ask_mcp(bob, b'{"name": "read_inbox", "arguments": %s}' % arguments)
        assert "error" in answer or answer["result"]["structuredContent"]["error"]["status"] == 400, name


def test_a_register_line_that_cannot_be_read_is_refused(mesh):
    session = mesh.beta.bare_session()
    cut_off = register_line(session, "title", b'"cut off')
    too_long = register_line(session, "title", b'"%s"' % (b"x" * 2**20))
    for line in (cut_off, too_long, *(register_line(session, "pid", value) for value in AWKWARD_JSON.values())):
        assert exchange(session, "agent.sock", line)["t"] == "register_err", line[-40:]


def test_a_title_cut_within_an_emoji_and_a_folder_that_is_not_unicode_register(mesh):
    session = mesh.beta.bare_agent(title="cut \ud83d", cwd=os.fsdecode(b"/caf\xe9"))
    [listed] = session.list_agents(query=session.address)["agents"]
    assert (listed["title"], listed["cwd"]) == ("cut \ufffd", "/caf\ufffd")
    session.tell(t="status", status="busy", title="again \ud83d")
    until(lambda: session.list_agents(query="again \ufffd")["agents"], "the new title")


def test_a_second_call_under_the_rid_of_one_that_is_under_way_is_refused(mesh):
    wait = b'{"t": "call", "rid": 1, "method": "wait_for_message", "params": {"timeout_seconds": 600}}'
    assert exchange(mesh.beta.bare_agent(), "transit.sock", wait + b"\n" + wait)["error"]["code"] == "invalid_argument"


def test_parameters_that_the_hub_could_not_read_are_not_passed_on(mesh):
    session = mesh.hub.bare_session()
    for value, code in (
        (b"[" * 500 + b"]" * 500, "invalid_argument"),
        (b"[%s1]" % (b"1e15," * 200_000), "body_too_large"),
    ):
        call = b'{"t": "call", "rid": 1, "method": "tail", "params": {"x": %s}, "caller": {"as_operator": true}}'
        assert exchange(session, "transit.sock", call % value)["error"]["code"] == code


def test_any_value_in_a_call_is_answered(bob):
    @settings(max_examples=EXAMPLES)
    @given(st.sampled_from(ARGUMENTS), json_texts, st.sampled_from(["name", "cwd", "pane_id", "session_id", "x"]))
    def call(argument, value, hint):
        tool, arguments = argument[0].encode(), b'{"%s": %s}' % (argument[1].encode(), value)
        for part in (b'"params": %s' % arguments, b'"caller": {"%s": %s}' % (hint.encode(), value)):
            assert (
                exchange(bob, "transit.sock", b'{"t": "call", "method": "%s", %s, "rid": 7}' % (tool, part))["rid"] == 7
            )
        ask_mcp(bob, b'{"name": "%s", "arguments": %s}' % (tool, arguments))
        ask_mcp(bob, b'{"name": "whoami", "_meta": {"threadId": %s}}' % value)
        ask_mcp(bob, value)

    call()


def test_any_value_in_a_register_line_is_answered(mesh):
    session = mesh.beta.bare_session()
    fields = ["proto", "harness", "session_id", "pid", "cwd", "title", "status", "name", "replaces", "features", "x"]

    @settings(max_examples=EXAMPLES)
    @given(st.sampled_from(fields), json_texts)
    def register(field, value):
        assert exchange(session, "agent.sock", register_line(session, field, value))["t"].startswith("register")

    register()
