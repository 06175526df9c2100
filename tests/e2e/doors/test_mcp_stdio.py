"""`transit mcp` carries lines to the daemon, and makes do without one."""

import contextlib
import json
import os
import queue
import select
import signal
import socketserver
import subprocess
import sys
import threading

import psutil
import pytest

from adapters.harnesses.relaying.tool_server import ToolServer
from mesh.client.folder import DataFolder
from mesh.protocol import limits
from mesh.protocol.tools import TOOLS
from tests.support.agents import HANDSHAKE, MODERN, Refused
from tests.support.basics import TIMEOUT, TRANSIT, until
from tests.support.mesh import Node


class Harness:
    """This process as the harness of a `transit mcp`. It reads only when the test says so."""

    def __init__(self, node, env=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.server = node.spawn([TRANSIT, "mcp"], env, **pipes)

    def tell(self, **message):
        self.server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def read(self):
        assert select.select([self.server.stdout], [], [], TIMEOUT)[0]
        return json.loads(self.server.stdout.readline())

    def ask(self, method, **params):
        self.tell(id="asked", method=method, params=params)
        return self.read()


def server_of(session):
    [server] = psutil.Process(session.process.pid).children()
    return server


def tools_of(session):
    return [tool["name"] for tool in session.rpc("tools/list", {})["result"]["tools"]]


def test_with_a_daemon_it_loads_no_sdk_and_starts_no_other_process(mesh):
    mesh.beta.agent()  # The daemon is up and has loaded the SDK, so it is not too slow to serve.
    harness = Harness(mesh.beta, {"PYTHONPROFILEIMPORTTIME": "1"})
    harness.ask("initialize", **HANDSHAKE)
    harness.ask("ping")
    imported = {line.rpartition("|")[2].strip() for line in mesh.beta.log.read_text().splitlines()}
    assert "mesh.mcp.stdio" in imported and not imported & {"mcp", "pydantic", "asyncio", "msgspec", "psutil"}


def test_it_serves_the_revision_without_a_handshake(mesh):
    harness = Harness(mesh.beta, {"TRANSIT_AGENT_NAME": "modern"})
    assert "2026-07-28" in harness.ask("server/discover", _meta=MODERN)["result"]["supportedVersions"]
    result = harness.ask("tools/call", name="whoami", _meta=MODERN)["result"]
    assert (result["resultType"], result["structuredContent"]["address"]) == ("complete", "modern@beta")


def test_it_starts_before_the_daemon_and_outlives_its_restarts(mesh):
    gamma = Node(mesh, "gamma")
    gamma.cli("enroll", "--url", mesh.url, "--code", mesh.hub.cli("host", "add", "gamma")["code"])
    session = gamma.session({"TRANSIT_AGENT_NAME": "early"})
    assert tools_of(session) == list(TOOLS) and session.refusal("whoami") == "daemon_unavailable"
    gamma.start()
    until(lambda: not server_of(session).children(), "the daemon to take over from the stand-in")
    assert session.whoami()["address"] == "early@gamma"

    for how in (signal.SIGTERM, signal.SIGKILL):
        until(lambda: session.whoami()["connected"], "the link")
        waiting = session._replies["wait"] = queue.SimpleQueue()
        call = {"name": "wait_for_message", "arguments": {"timeout_seconds": 600}}
        session._write({"jsonrpc": "2.0", "id": "wait", "method": "tools/call", "params": call})
        session.check_inbox()
        gamma.kill(how)
        assert waiting.get(timeout=TIMEOUT)["result"]["structuredContent"]["error"]["code"] == "daemon_unavailable"
        assert session.refusal("no_such_tool") == "invalid_argument"
        gamma.start()
        until(lambda: gamma.run("status").returncode == 0, "the daemon")
    assert session.whoami()["address"] == "early@gamma" and not server_of(session).children()


def test_when_the_daemon_dies_a_send_gets_its_key_and_a_listing_its_answer(mesh):
    delta = mesh.host("delta")
    session = delta.session({"TRANSIT_AGENT_NAME": "sender"})
    answers = session._replies["send"] = session._replies["list"] = queue.SimpleQueue()
    os.kill(delta.process.pid, signal.SIGSTOP)
    call = {"name": "send_message", "arguments": {"to": "operator@transit", "message": "hello"}}
    session._write({"jsonrpc": "2.0", "id": "send", "method": "tools/call", "params": call})
    session._write({"jsonrpc": "2.0", "id": "list", "method": "tools/list"})
    assert session.refusal("send_message", message="\ud83d") == "invalid_argument"  # So it has read both.
    delta.kill()
    error = answers.get(timeout=TIMEOUT)["result"]["structuredContent"]["error"]
    assert error["code"] == "daemon_unavailable" and error["message_id"] in error["message"]
    assert len(answers.get(timeout=TIMEOUT)["result"]["tools"]) == len(TOOLS)


def begin_wait(harness, token):
    call = {"name": "wait_for_message", "arguments": {"timeout_seconds": 600}, "_meta": {"progressToken": token}}
    harness.tell(id=f"wait {token}", method="tools/call", params=call)


def test_a_wait_reports_progress_through_each_daemon_until_it_ends(mesh):
    node = mesh.host("epsilon")
    harness = Harness(node, {"TRANSIT_AGENT_NAME": "patient"})
    harness.ask("initialize", **HANDSHAKE)

    def progress_until(end, token):
        until(lambda: node.run("status").returncode == 0 and node.cli("status")["connected"], "the link")
        begin_wait(harness, token)
        heard = [harness.read()]
        end()
        while "id" not in heard[-1]:
            heard.append(harness.read())
        assert {each["params"]["progressToken"] for each in heard[:-1]} == {token}
        return heard[-1]["result"]["structuredContent"]

    assert progress_until(node.kill, 0)["error"]["code"] == "daemon_unavailable"
    node.start()
    answer = progress_until(lambda: mesh.hub.cli("send", "patient@epsilon", "hello", "--as-operator"), "second")
    assert answer["entries"][0]["body"] == "hello"


class ReleasedDaemon(socketserver.StreamRequestHandler):
    """Answers as a 0.1.0 daemon does, which knows no method `mcp`. No wait ends."""

    def handle(self):
        for call in map(json.loads, self.rfile):
            if call.get("method") in (None, "wait_for_message"):
                continue
            answer = {"result": call["params"]} if call["method"] in TOOLS else {"error": {"code": "invalid_argument"}}
            self.wfile.write(json.dumps({"t": "result", "rid": call["rid"], **answer}).encode() + b"\n")


def test_it_serves_by_itself_beside_a_daemon_that_is_too_old_to(mesh):
    (old := Node(mesh, "old")).data.mkdir()
    with socketserver.ThreadingUnixStreamServer(str(old.data / "transit.sock"), ReleasedDaemon) as daemon:
        daemon.daemon_threads = True
        threading.Thread(target=daemon.serve_forever, args=[0.05], daemon=True).start()
        session = old.session()
        assert tools_of(session) == list(TOOLS)
        assert session.send_message(to="ann", message="hello").keys() == {"to", "message", "message_id"}
        strict = {"files": [], "expect_reply_seconds": 0, "final": True, "wake": True, "wait_for_previous": True}
        assert session.send_message(to="ann", message="hello", **strict).keys() == {"to", "message", "message_id"}
        harness = Harness(old)
        harness.ask("initialize", **HANDSHAKE)
        begin_wait(harness, "token")
        assert harness.read()["params"] == {"progressToken": "token", "progress": 1}
        server = server_of(session)
        family = [server, *server.children()]
        session.process.kill()  # The test still holds the server's input open.
        until(lambda: all(map(has_ended, family)), "the server and its stand-in to end with their parent")
        daemon.shutdown()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("size", [limits.FRAME_BYTES, limits.MCP_LINE_BYTES])
def test_a_call_that_is_too_long_is_refused_wherever_its_id_is(mesh, size):
    harness = Harness(mesh.beta)
    call = {"method": "tools/call", "params": {"name": "send_message", "arguments": {"id": 0, "message": "x" * size}}}
    for message in ({"id": 1, **call}, {**call, "id": 2}):
        harness.tell(**message)
        answer = harness.read()
        assert answer["id"] == message["id"] and "MiB" in json.dumps(answer)


@pytest.mark.parametrize("end", ["read", "cancelled", "killed"])
@pytest.mark.parametrize("server", ["daemon", "stand-in"])
def test_a_waits_entry_is_closed_only_if_the_harness_reads_the_answer(mesh, server, end):
    sender, bob = mesh.hub.bare_agent(), mesh.beta.bare_session()
    bob.register(pid=os.getpid())
    try:
        harness = Harness(mesh.beta)
        with mesh.beta.frozen() if server == "stand-in" else contextlib.nullcontext():
            harness.ask("initialize", **HANDSHAKE)
        harness.tell(id=1, method="tools/call", params={"name": "wait_for_message"})
        harness.ask("tools/call", name="check_inbox")
        id = sender.send_message(to=bob.address, message="awaited")["id"]
        assert select.select([harness.server.stdout], [], [], TIMEOUT)[0]
        assert bob.check_inbox()["open"] == 1
        if end == "killed":
            harness.server.kill()
        else:
            if end == "cancelled":
                harness.tell(method="notifications/cancelled", params={"requestId": 1})
            assert id in json.dumps(harness.read())
        if end == "read":
            assert harness.ask("tools/call", name="check_inbox")["result"]["structuredContent"]["open"] == 0
        later = sender.send_message(to=bob.address, message="later")["id"]
        assert bob.receive().id == (later if end == "read" else id)
    finally:
        bob.tell(t="unregister")


def test_it_tells_the_adapter_when_the_harness_has_the_tools(mesh, monkeypatch):
    monkeypatch.setattr(psutil.Process, "status", lambda self: psutil.STATUS_RUNNING)  # as on macOS
    monkeypatch.setattr("adapters.harnesses.relaying.tool_server._LONG_QUIET_SECONDS", 10 * TIMEOUT)
    harness, folder = Harness(mesh.beta), DataFolder(mesh.beta.data)
    until((note := folder.handshakes / str(harness.server.pid)).exists, "the server to start")
    tools = ToolServer(folder, os.getpid())
    assert not tools.is_up()
    harness.ask("initialize", **HANDSHAKE)
    harness.ask("tools/list")
    until(tools.is_up, "the end of the handshake")
    harness.server.stdin.close()
    assert harness.server.wait(TIMEOUT) == 0 and not note.exists()


SANDBOXED = """
import sys
from transit_site.cli import main

def forbid(event, arguments):
    if event == forbidden:
        raise PermissionError(1, "Operation not permitted")

forbidden = sys.argv.pop(1)
sys.addaudithook(forbid)
main()
"""


@pytest.mark.parametrize(
    ("forbidden", "command"),
    [
        ("socket.connect", "status"),
        ("socket.connect", "doctor"),
        ("socket.connect", "room list"),
        ("socket.__new__", "inbox"),
    ],
)
def test_a_command_in_a_sandbox_gives_the_systems_reason_and_does_not_blame_the_daemon(mesh, forbidden, command):
    sandboxed = [sys.executable, "-c", SANDBOXED, forbidden, *command.split()]
    done = subprocess.run(sandboxed, env=mesh.beta.env(), capture_output=True, text=True, check=False)
    said = " ".join((done.stdout + done.stderr).split())
    assert done.returncode == 1 and "(Operation not permitted)" in said and "sandbox" in said
    assert "transit daemon" not in said


def test_so_does_a_tool(mesh, monkeypatch):
    monkeypatch.setattr(
        "tests.support.agents.Session.child", (sys.executable, "-c", SANDBOXED, "socket.connect", "mcp")
    )
    with pytest.raises(Refused, match=r"Operation not permitted.*sandbox"):
        mesh.beta.session().whoami()
