"""The commands for teamwork: `ask`, `who`, `attachment get` and the flags of `send`, with a daemon or a token."""

import json
import select
import zipfile
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.support.basics import TIMEOUT, TRANSIT, has, unique, until

SETTINGS = {"TRANSIT_STALL_SECONDS": "1"}


@pytest.fixture
def bob(mesh):
    bob = mesh.beta.bare_agent()
    bob.tell(t="status", status="busy")  # An idle one would be reminded.
    return bob


def as_guest(mesh, guest):
    token = guest.headers["Authorization"].split()[1]
    return {"TRANSIT_URL": f"{mesh.url}/mcp", "TRANSIT_TOKEN": token, "TRANSIT_DATA_DIR": str(mesh.root / "none")}


def start(node, *arguments, env=None):
    return node.spawn([TRANSIT, *arguments], env, stdout=PIPE, stderr=PIPE, bufsize=0)


def read_until(stream, text):
    lines = []
    while not lines or text not in lines[-1]:
        assert select.select([stream], [], [], TIMEOUT)[0], lines
        lines.append(stream.readline().decode())
        assert lines[-1], lines
    return lines


@pytest.mark.parametrize("role", ["puller", "guest", "operator"])
def test_ask_prints_notes_as_they_come_and_closes_only_what_it_printed(mesh, bob, role):
    name = unique("script")
    if role == "guest":
        asker = mesh.guest("--contact", bob.address)
        script = start(mesh.hub, "ask", bob.address, "Green?", env=as_guest(mesh, asker))
    elif role == "puller":
        asker = mesh.hub.bare_session(name=name)
        script = start(mesh.hub, "ask", bob.address, "Green?", env={"TRANSIT_AGENT_NAME": name})
    else:
        asker = mesh.hub.bare_session(as_operator=True)
        script = start(mesh.hub, "ask", bob.address, "Green?", "--as-operator")
    request = bob.receive()
    reply = {"to": request.attrs["from"], "reply_to": request.id}
    assert request.id in [each["id"] for each in mesh.hub.cli("request", "list")["requests"]]
    bob.send_message(to=reply["to"], message="about something else")
    bob.send_message(message="looking \x1b[2J", final=False, **reply)
    assert read_until(script.stderr, "looking")[-1] == f"{bob.address}: looking \ufffd[2J\n"
    if role != "guest":
        bob.tell(t="status", status="busy", attention="blocked", detail="Bash")
        read_until(script.stderr, "Bash")
    bob.send_message(message="nearly", final=False, **reply)
    bob.send_message(message="Yes.\n", **reply)
    assert script.communicate(timeout=TIMEOUT) == (b"Yes.\n", f"{bob.address}: nearly\n".encode())
    assert (script.returncode, asker.bodies()) == (0, ["about something else"])


def test_ask_in_a_session_with_push_takes_the_answer_and_leaves_the_rest_to_the_session(mesh, bob, monkeypatch):
    script = 'read go; exec transit ask "$0" Green? > "$1"'
    monkeypatch.setattr(type(bob), "child", ("sh", "-c", script, bob.address, str(answer := mesh.root / "answer")))
    ann = mesh.hub.bare_agent()
    ann.process.stdin.write(b"go\n")
    ann.process.stdin.flush()
    reply = {"to": ann.address, "reply_to": bob.receive().id}
    bob.send_message(to=ann.address, message="about something else")
    bob.send_message(message="a note to wait for", final=False, **reply)
    until(lambda: "a note to wait for" in mesh.hub.log.read_text(), "the note")
    bob.send_message(message="Yes.", **reply)
    until(lambda: answer.read_text() == "Yes.\n" and not ann.bodies(), "the answer")
    assert [got.body for got in ann.drain()] == ["about something else", "a note to wait for"]


def test_ask_says_why_there_is_no_answer(mesh, bob):
    env = {"TRANSIT_AGENT_NAME": unique("script")}
    asker = mesh.hub.bare_session(name=env["TRANSIT_AGENT_NAME"])
    late = mesh.hub.run("ask", bob.address, "Green?", "--timeout", "1s", "--json", env=env)
    assert (late.returncode, json.loads(late.stdout)) == (3, {"id": bob.receive().id, "answer": None})

    script = start(mesh.hub, "ask", bob.address, "Green?", env=env)
    request = bob.receive().id
    bob.block_contact(address=asker.whoami()["address"])
    output, errors = script.communicate(timeout=TIMEOUT)
    assert (script.returncode, output) == (1, b"") and f"{request} to {bob.address} is cancelled" in errors.decode()
    assert request not in [entry["reply_to"] for entry in asker.read_inbox()["entries"]]
    for wrong in ("0", "8d", "soon"):
        assert mesh.hub.run("ask", bob.address, "Green?", "--timeout", wrong, env=env).returncode == 2


def test_ask_waits_through_restarts_of_hub_and_daemon(own_mesh):
    beta = own_mesh.host("beta")
    bob = beta.bare_agent()
    scripts = [
        start(beta, "ask", bob.address, "Green?", env=env)
        for env in ({"TRANSIT_AGENT_NAME": "ci"}, as_guest(own_mesh, own_mesh.guest("--contact", bob.address)))
    ]
    requests = [bob.receive(), bob.receive()]
    for node in (own_mesh.hub, beta):
        node.kill()
    for node in (own_mesh.hub, beta):
        node.start()
    bob.register()
    for request in requests:
        bob.send_message(to=request.attrs["from"], message="Yes.", reply_to=request.id)
    assert [(script.communicate(timeout=TIMEOUT)[0], script.returncode) for script in scripts] == [(b"Yes.\n", 0)] * 2

    own_mesh.hub.kill()
    assert beta.cli("who")["only_host"] == "beta"
    assert bob.address in [agent["address"] for agent in own_mesh.hub.cli("who")["agents"]]


def test_send_makes_requests_notes_and_quiet_messages(mesh, bob):
    request = mesh.hub.cli("send", bob.address, "Green?", "--expect-reply", "2h", "--as-operator")["id"]
    mesh.hub.cli("send", bob.address, "fyi", "--quiet", "--as-operator")
    mesh.hub.cli("send", bob.address, "wait", "--progress", "--reply-to", request, "--as-operator")
    asked, _, note = bob.read_inbox(after=0)["entries"]
    assert "reply_by" in asked and has(note, {"final": False, "reply_to": request})
    assert "--reply-to" in mesh.hub.fails("send", bob.address, "wait", "--progress", "--as-operator")
    assert "wake" in mesh.hub.fails("send", bob.address, "m", "--quiet", "--expect-reply", "1m", "--as-operator")


def test_a_guest_sends_a_folder_and_fetches_it_with_its_token_alone(mesh, bob, tmp_path):
    env = as_guest(mesh, mesh.guest("--contact", bob.address))
    for name in ("a.txt", ".env"):
        (tmp_path / name).write_text(name)
    mesh.hub.cli("send", bob.address, "--attach", tmp_path, env=env)
    id = bob.receive().attrs["attachments"]
    here = mesh.hub.cli("attachment", "get", id, env=env)
    assert Path(here["path"]) == mesh.root.resolve() / ".transit-files" / f"{id}-{tmp_path.name}.zip"
    there = mesh.hub.cli("attachment", "get", id, "--output", tmp_path / "got.zip", "--as-operator")
    assert there == here | {"path": str(tmp_path.resolve() / "got.zip")}
    assert zipfile.ZipFile(there["path"]).namelist() == [f"{tmp_path.name}/a.txt"]
    assert mesh.hub.run("attachment", "get", id, "--output", "-", env=env).stdout == Path(here["path"]).read_bytes()
    assert mesh.hub.cli("who", env=env) == {"agents": [{"address": bob.address}]}
    assert "wrong or revoked" in mesh.hub.fails("inbox", env=env | {"TRANSIT_TOKEN": "trg_0"})
    assert "set TRANSIT_TOKEN" in mesh.hub.fails("inbox", env=env | {"TRANSIT_TOKEN": "", "TRANSIT_DATABASE_URL": ""})
    assert "unencrypted" in mesh.hub.fails("inbox", env=env | {"TRANSIT_URL": "http://hub.invalid"})
    assert mesh.hub.cli("who", env=env | {"TRANSIT_ALLOW_HTTP": " Yes "})["agents"]
    assert "TRANSIT_ALLOW_HTTP must be true or false" in mesh.hub.fails("who", env=env | {"TRANSIT_ALLOW_HTTP": "y"})
    assert not (mesh.root / "none").exists()


def test_who_needs_no_identity_and_shows_each_change(mesh, bob):
    guest = mesh.guest()
    assert mesh.beta.cli("who", guest.address) == {"agents": []}
    assert [agent["address"] for agent in mesh.hub.cli("who", guest.address)["agents"]] == [guest.address]
    watch = start(mesh.beta, "who", bob.address, "--watch")
    read_until(watch.stdout, "busy")
    bob.tell(t="status", status="busy", attention="blocked", detail="Bash \x1b[2J")
    assert "Bash \ufffd[2J" in read_until(watch.stdout, "blocked")[-1]


@pytest.mark.parametrize("command", ["tail", "who --watch", "inbox --follow --after 0 --as-operator"])
def test_a_command_that_follows_ends_when_its_reader_has_gone(mesh, bob, command):
    bob.send_message(to="operator@transit", message="a line to read")
    follower = mesh.hub.spawn([TRANSIT, *command.split()], stdout=PIPE)
    assert follower.stdout.readline()
    follower.stdout.close()
    assert follower.wait(TIMEOUT) == 0


def test_ask_ends_when_its_reader_has_gone(mesh, bob):
    script = start(mesh.hub, "ask", bob.address, "Green?", env={"TRANSIT_AGENT_NAME": unique("script")})
    bob.receive()
    script.stdout.close()
    assert script.wait(TIMEOUT) == 1
