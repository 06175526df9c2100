"""Who a caller is, and what it is called."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.agents import BareSession, status_of
from tests.support.basics import TRANSIT, end, unique, until


def name_of(session):
    return session.address.split("@")[0]


def gone(session, witness):
    end(session.process)
    until(lambda: status_of(session.address, witness) in ("offline", None), "the roster")


def test_two_sessions_in_one_folder_get_two_addresses_and_nobody_is_guessed(mesh):
    first, second, unregistered = (mesh.beta.bare_session() for _ in range(3))
    for session in (first, second):
        assert re.fullmatch(r"claude-[a-hjkmnp-tv-z2-9]{4}@beta", session.register(harness="claude")["address"])
    assert first.whoami()["address"] == first.address != second.address == second.whoami()["address"]
    assert unregistered.refusal("whoami") == "no_identity"


def test_a_session_registers_only_for_its_own_process_or_an_ancestor(mesh):
    victim, session = mesh.beta.bare_agent(), mesh.beta.bare_session()
    for wrong in ({"pid": victim.process.pid}, {"pid": 1}, {"proto": 2}, {"harness": "x" * 25}, {"session_id": ""}):
        assert session.register(**wrong)["t"] == "register_err", wrong
    assert victim.whoami()["address"] == victim.address


def test_a_name_that_cannot_be_had_gives_an_automatic_one_and_a_warning(mesh):
    holder = mesh.beta.bare_agent()
    for wanted in (name_of(holder), "operator", "no spaces"):
        rival = mesh.beta.bare_session()
        answer = rival.register(name=wanted)
        assert answer["agent"].startswith("pi-") and answer["agent"] in answer["warning"]
    refusals = [rival.refusal("claim_name", name=name) for name in (name_of(holder), "operator", "no spaces")]
    assert refusals == ["name_taken", "reserved_name", "invalid_argument"]
    assert mesh.beta.bare_session(name=name_of(holder)).refusal("read_inbox") == "name_taken"


def test_a_claimed_name_outlasts_registering_again_under_the_old_variable(mesh):
    sender, session = mesh.hub.bare_agent(), mesh.beta.bare_agent()
    old, claimed, asked = session.address, unique("reviewer"), unique("asked")
    assert session.claim_name(name=f" {claimed.upper()} ")["address"] == f"{claimed}@beta"
    assert sender.send_message(to=old, message="forwarded")["to"] == f"{claimed}@beta"
    assert session.receive().body == "forwarded"
    assert session.register(name=old.split("@")[0])["agent"] == claimed
    assert session.register(name=asked)["agent"] == asked


def test_a_cleared_session_keeps_its_address_and_a_fork_does_not(mesh):
    session, fork = mesh.beta.bare_agent(), mesh.beta.bare_session()
    address = session.address
    assert session.register(session_id="cleared", replaces=session.session_id)["address"] == address
    assert session.whoami()["address"] == address
    assert fork.register(replaces="cleared")["address"] != address


def test_a_role_outlives_its_session_with_its_mail_and_rooms(mesh):
    sender, role = mesh.hub.bare_agent(), mesh.beta.bare_agent()
    room = role.create_room(name=unique("ops"))["room"]
    gone(role, sender)
    waiting = sender.send_message(to=role.address, message="for whoever is on duty")["id"]

    successor = mesh.beta.bare_agent(cwd="/another/project")
    successor.acks = False
    own = sender.send_message(to=successor.address, message="for the session")["id"]
    assert successor.receive().id == own
    assert successor.refusal("claim_name", name=name_of(role)) == "name_taken"
    assert successor.claim_name(name=name_of(role), take_over="true")["address"] == role.address
    assert successor.receive().id == waiting
    assert [(entry["seq"], entry["id"]) for entry in successor.read_inbox()["entries"]] == [(1, waiting), (2, own)]
    assert successor.read_room(room=room)["members"] == [role.address]
    assert mesh.beta.bare_session().register(session_id=role.session_id)["warning"]


def test_a_pinned_folder_names_its_sessions(mesh):
    name = unique("pinned")
    assert mesh.beta.cli("name", "pin", name)["address"] == f"{name}@beta"
    assert mesh.beta.bare_session().register(cwd=f"{mesh.root}/")["agent"] == name
    mesh.beta.cli("name", "unpin")
    assert "warning" not in mesh.beta.bare_session().register(cwd=str(mesh.root))


def test_an_agent_known_by_its_variable_is_listed_and_pulls(mesh):
    sender, name = mesh.hub.bare_agent(), unique("puller")
    puller = mesh.beta.bare_session(name=f" {name.upper()}")
    assert (puller.whoami()["address"], puller.whoami()["adapter"]) == (f"{name}@beta", None)
    assert status_of(f"{name}@beta", puller) == "idle"
    sender.send_message(to=name, message="waiting")
    assert puller.bodies() == puller.bodies() == ["waiting"]
    assert mesh.beta.bare_agent(name).receive().body == "waiting"


@pytest.mark.parametrize("program", ["claude", "gemini"])
def test_a_shell_inside_a_session_is_the_session_but_a_second_harness_is_not(mesh, program):
    (harness := mesh.root / program).write_text('"$@"\nexit $?\n')
    inbox = [TRANSIT, "inbox", "--json"]

    def run_inside_a_session(*command):
        script = (
            "import json, os, socket, subprocess, sys\n"
            "link = socket.socket(socket.AF_UNIX); link.connect(sys.argv[1])\n"
            "hello = dict(t='register', proto=1, harness='pi', session_id='outer', pid=os.getpid(), name='outer')\n"
            "link.sendall(json.dumps(hello).encode() + b'\\n'); link.recv(4096); subprocess.run(sys.argv[2:])"
        )
        command = [sys.executable, "-c", script, (mesh.beta.data / "agent.sock").resolve(), *command]
        environment = mesh.beta.env({"TRANSIT_AGENT_NAME": "outer"})
        return json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)

    assert run_inside_a_session("sh", "-c", '"$@"; exit $?', "sh", *inbox)["entries"] == []
    assert run_inside_a_session("sh", harness, *inbox)["error"]["code"] == "name_taken"


def test_of_several_sessions_in_one_process_the_harness_says_which_calls(mesh):
    process = BareSession(mesh.beta)
    addresses = {}
    for id in (unique("thread"), unique("thread")):
        addresses[id] = process.register(session_id=id)["address"]
    assert process.refusal("whoami") == "no_identity"
    for id, address in addresses.items():
        process.hints = {"session_id": id}
        assert process.whoami()["address"] == address
    process.tell(t="unregister")
    until(lambda: address not in str(mesh.beta.cli("status")), "its end")
    assert process.refusal("whoami") == "no_identity"


def test_the_operator_renames_and_releases(mesh):
    witness, agent, name = mesh.hub.bare_agent(), mesh.beta.bare_agent(), unique("renamed")
    old = agent.address
    agent.address = mesh.hub.cli("name", "rename", old, name)["address"]
    until(lambda: agent.whoami()["address"] == f"{name}@beta", "the new name")
    gone(agent, witness)
    id = witness.send_message(to=old, message="too late")["id"]
    mesh.hub.cli("name", "release", name)
    assert witness.receive().attrs["reply_to"] == id
    assert mesh.beta.bare_agent(name).read_inbox(after=0)["entries"] == []


def test_a_revoked_host_is_cut_off_and_its_agents_are_told(mesh):
    witness, node = mesh.hub.bare_agent(), mesh.host("delta", folder="My Projects/" + "a long folder name/" * 8)
    agent = node.bare_agent()
    assert ((node.data.stat().st_mode & 0o777), (node.data / "agent.sock").stat().st_mode & 0o777) == (0o700, 0o600)
    mesh.hub.cli("host", "revoke", "delta")
    assert status_of(agent.address, witness) is None
    until(lambda: "revoked" in (node.cli("status")["link_error"] or ""), "the daemon to hear of it")
    assert agent.refusal("send_message", to=witness.address, message="still here") == "forbidden"
