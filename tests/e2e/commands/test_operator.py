"""The operator's commands in their corners."""

import os
import pty

import pytest

from tests.support.basics import TIMEOUT, TRANSIT, has, unique, until, uuid7
from tests.support.http import Endpoint
from tests.support.mesh import Mesh, mesh_class


def test_a_send_with_an_attachment_can_be_retried(mesh):
    bob, file = mesh.beta.bare_agent(), mesh.root / "build.log"
    send = ["send", bob.address, "look", "--attach", file, "--message-id", uuid7(), "--as-operator"]
    assert "Cannot read" in mesh.hub.fails(*send)
    file.write_text("all green")
    assert mesh.hub.cli(*send)["id"] == mesh.hub.cli(*send)["id"]
    file.write_text("all red")
    assert "another message" in mesh.hub.fails(*send)
    assert len(bob.bodies(after=0)) == 1


def test_a_refusal_names_the_way_on(mesh):
    for command in (["admin"], ["tail"], ["inbox", "--as-operator"]):
        assert mesh.url in mesh.beta.fails(*command)
    assert "--as-operator" in mesh.hub.fails("inbox")
    assert "`transit send`" in mesh.hub.fails("sned")


def send_in_a_terminal(node, to, inside=None, env=None):
    """Runs `transit send` with a terminal as its standard error, below a process that runs the script `inside`."""
    command = [TRANSIT, "send", to, "hello"]
    if inside:
        (script := node.mesh.root / unique("bin") / inside).parent.mkdir(parents=True)
        script.write_text('"$@"; exit $?')
        command = ["sh", script, *command]
    primary, terminal = pty.openpty()
    try:
        return node.spawn(command, env, stderr=terminal).wait(3 * TIMEOUT)
    finally:
        os.close(primary)
        os.close(terminal)


def test_only_a_persons_terminal_is_the_operator_unasked(mesh):
    bob, name = mesh.beta.bare_agent(), unique("worker")
    assert send_in_a_terminal(mesh.hub, bob.address, inside="gemini") == 1
    assert send_in_a_terminal(mesh.hub, bob.address, env={"TRANSIT_AGENT_NAME": name}) == 0
    assert send_in_a_terminal(mesh.hub, bob.address, inside="deploy.sh") == 0
    assert [each.attrs["from"] for each in bob.expect(2)] == [f"{name}@alpha", "operator@transit"]


def test_a_cancelled_message_is_dismissed_and_requeued_and_its_sender_hears_of_both(mesh):
    ann = mesh.hub.bare_agent()
    guest = mesh.guest("--contact", ann.address)
    id = ann.send_message(to=guest.address, message="hello")["id"]
    mesh.hub.cli("delivery", "cancel", id)
    assert ann.receive().attrs["kind"] == "undeliverable"
    mesh.hub.cli("delivery", "dismiss", id)
    assert mesh.hub.cli("delivery", "show", id)["dismissed"]
    mesh.hub.cli("delivery", "requeue", id)
    assert has(ann.receive().attrs, {"kind": "requeued", "reply_to": id})
    assert guest.bodies() == ["hello"]


def test_adding_a_host_that_exists_warns_and_grants_its_old_token_nothing(mesh):
    laptop = mesh.host(name := unique("laptop"))
    laptop.kill()
    until(
        lambda: {each["host"]: each["state"] for each in mesh.hub.cli("host", "list")["hosts"]}[name] == "offline", "it"
    )
    assert b"already exists" in mesh.hub.run("host", "add", name, "--operator").stdout
    laptop.start().bare_agent()
    assert "is not the hub" in laptop.fails("room", "list")


def test_a_failed_test_of_an_integration_is_one_sentence(mesh):
    site = Endpoint(lambda path, body: (401, {"ok": False}))
    settings = {"bot_token": "1:a", "allowed_user_ids": "1", "webhook_secret": unique("s"), "api_url": site.url}
    name = mesh.integration("telegram", "operator", **settings)["name"]
    assert mesh.hub.fails("integration", "test", name).count("\n") == 1
    site.shutdown()


@pytest.mark.skipif(mesh_class() is not Mesh, reason="of several hub processes, a dead one's leases must lapse")
def test_a_killed_hubs_hosts_are_offline_at_once(own_mesh):
    assert own_mesh.hub.cli("host", "list")["hosts"][0]["connected"]
    own_mesh.hub.kill()
    assert not own_mesh.hub.cli("host", "list")["hosts"][0]["connected"]
