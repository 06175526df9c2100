"""The commands, as a person and a script use them."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from django.core.management import get_commands

from mesh import __version__
from tests.support.basics import MANAGE, PROJECT, TRANSIT, unique, until
from tests.support.mesh import Mesh, Node
from transit_site.cli import COMMANDS


def manage(node, *arguments):
    return subprocess.run([*MANAGE, *arguments], env=node.env(), capture_output=True, check=False)


def test_manage_py_knows_every_command_and_help_lists_only_those(mesh):
    assert COMMANDS.keys() <= set(manage(mesh.hub, "help", "--commands").stdout.decode().split())
    assert {"mcp", "room", "name"} <= get_commands().keys()
    overview = mesh.beta.run("--help").stdout.decode()
    assert all(f"\n  {name} " in overview for name in COMMANDS) and "migrate" not in overview
    assert mesh.beta.run("--version").stdout.decode() == f"transit {__version__}\n"
    assert json.loads(manage(mesh.beta, "status", "--json").stdout)["host"] == "beta"
    assert b"`transit serve`" in manage(mesh.hub, "runserver", "--noreload", "127.0.0.1:0").stderr
    mistyped, same = manage(mesh.beta, "stauts"), mesh.beta.run("stauts")
    assert (mistyped.returncode, mistyped.stderr) == (same.returncode, same.stderr)


@pytest.mark.parametrize("arguments", [["frobnicate"], ["send"], ["config", "frobnicate"], ["inbox", "--after", "-1"]])
def test_wrong_usage_is_one_sentence_and_status_2(mesh, arguments):
    done = mesh.beta.run(*arguments, "--json")
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert json.loads(done.stdout)["error"]["message"] == done.stderr.decode().strip()


def test_the_agents_commands_start_without_django(mesh):
    for arguments in (["status"], ["inbox"], ["send", "operator", "hi"]):
        imported = mesh.beta.run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1", "TRANSIT_AGENT_NAME": "script"})
        assert imported.returncode == 0 and b" mesh.client" in imported.stderr and b" django" not in imported.stderr


def test_a_hub_command_elsewhere_says_where_the_hub_is_and_makes_no_ledger(mesh):
    nowhere = Node(mesh, "nowhere")
    assert mesh.url in mesh.beta.fails("host", "list") and mesh.url in mesh.beta.fails("serve")
    assert "transit serve" in nowhere.fails("room", "list") and "transit host add" in nowhere.fails("daemon")
    migrated = manage(mesh.beta, "migrate")
    assert (migrated.returncode, migrated.stderr.decode().strip()) == (1, mesh.beta.fails("host", "list").strip())
    assert not nowhere.data.exists() and not list(mesh.beta.data.glob("ledger*"))


def test_a_second_daemon_is_refused_and_harms_nothing(mesh):
    assert "already running" in mesh.beta.fails("daemon")
    assert mesh.beta.cli("status")["connected"] is True


def test_send_takes_an_argument_a_file_or_standard_input(mesh):
    bob, text = mesh.beta.bare_agent(), "café\r\nline two"
    (note := mesh.root / "note.txt").write_bytes(text.encode("utf-16"))
    for arguments, stdin in (
        (["--as-operator", text], b""),
        (["--file", note, "--as-operator"], b""),
        (["--as-operator"], text.encode("utf-8-sig")),
    ):
        id = mesh.hub.cli("send", bob.address, *arguments, stdin=stdin)["id"]
        assert (bob.receive().attrs["from"], bob.read_message(id=id)["body"]) == ("operator@transit", text)
    assert "UTF-8" in mesh.hub.fails("send", bob.address, "--as-operator", stdin=b"caf\xe9")
    assert "TRANSIT_AGENT_NAME" in mesh.hub.fails("send", bob.address, "from a script that is nobody")
    assert "--operator" in mesh.beta.fails("send", bob.address, "not the hub's machine", "--as-operator")


def test_odd_streams_and_a_deleted_folder_are_no_surprise(mesh):
    def shell(line, **variables):
        command = ["sh", "-c", line, TRANSIT, sys.executable]
        return subprocess.run(command, env=mesh.beta.env(variables), cwd=mesh.root, capture_output=True, check=False)

    assert shell('"$0" skill', PYTHONIOENCODING="ascii").stdout == (PROJECT / "SKILL.md").read_bytes()
    assert shell('"$0" config list <&- >&- 2>&-').returncode == 0
    assert b"blank" in shell('"$0" send operator <&-', TRANSIT_AGENT_NAME="script").stderr
    for line in ("send script hi --json", "inbox --follow", "config list", "--version"):
        lost = shell(f'"$0" {line} 1</dev/null', TRANSIT_AGENT_NAME="script")
        assert (lost.returncode, lost.stderr.count(b"\n")) == (1, 1) and b"output was lost" in lost.stderr
    refused = shell('"$0" frobnicate --json 1</dev/null')
    assert (refused.returncode, refused.stderr.count(b"\n")) == (2, 1)
    (mesh.root / "gone").mkdir()
    homeless = shell('cd gone; "$1" -Sc "import os; os.rmdir(os.getcwd())"; "$0" name pin ann')
    assert b"folder has been deleted" in homeless.stderr


def test_a_person_at_a_terminal_is_the_operator_and_follows_the_inbox_as_plain_text(mesh):
    bob = mesh.beta.bare_agent()
    screen, terminal = pty.openpty()
    # The shell leaves at once, so that whatever runs these tests is not among the command's ancestors.
    detached = ["sh", "-c", '(while kill -0 $$ 2>/dev/null; do sleep 0.05; done; exec "$@") &', "sh"]
    follower = mesh.hub.spawn([*detached, TRANSIT, "inbox", "--follow"], stdout=subprocess.PIPE, stderr=terminal)
    try:
        follower.wait()
        bob.send_message(to="operator", message="all \x1b[2Jgreen")
        assert any(line.decode() == "    all \ufffd[2Jgreen\n" for line in iter(follower.stdout.readline, b""))
    finally:
        os.killpg(follower.pid, signal.SIGKILL)
        os.close(screen), os.close(terminal)


def test_an_operator_host_acts_as_the_operator(mesh):
    node, bob = Node(mesh, "desk"), mesh.beta.bare_agent()
    node.cli(*mesh.hub.cli("host", "add", "desk", "--operator")["command"].split()[1:])
    node.start()
    until(lambda: b'"operator": true' in node.run("status", "--json").stdout, "the briefing")
    node.cli("send", bob.address, "hello", "--as-operator")
    assert bob.receive().attrs["from"] == "operator@transit"
    assert node.cli("admin")["url"].startswith(f"{mesh.url}/admin/")
    assert "--operator" in mesh.beta.fails("admin")


def test_the_operator_runs_a_room_and_traces_a_message(mesh):
    ann, bob, room = mesh.hub.bare_agent(), mesh.beta.bare_agent(), unique("board")
    bob.acks = False
    mesh.hub.cli("room", "create", room, "--policy", "invite")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda member: mesh.hub.cli("room", "add", room, member.address), (ann, bob)))
    id = ann.send_message(to=f"#{room}", message="[red]welcome[/red]\x1b[2J")["id"]
    assert "    [red]welcome[/red]\ufffd[2J" in mesh.hub.run("room", "log", f"#{room}").stdout.decode()
    shown = mesh.hub.cli("delivery", "show", id.upper())
    assert shown["envelope"] == bob.receive().text and "confirm" in shown["explanation"]
    assert mesh.hub.cli("delivery", "cancel", id, "--to", bob.address)["state"] == "dead"
    table = mesh.hub.run("delivery", "list", "--to", f"#{room}", "--state", "DEAD").stdout.decode().splitlines()
    assert [line.split()[0] for line in table] == ["ID", id] and "cancelled" in table[1]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE or not process.is_running()
    except psutil.NoSuchProcess:
        return True


def whole_family(hub):
    """The daemon, and the task cluster's five processes."""
    process = psutil.Process(hub.process.pid)
    return until(lambda: len(family := process.children(recursive=True)) == 6 and family, "the hub's children", 90)


def test_serve_sets_itself_up_and_however_it_ends_leaves_no_orphan():
    mesh = Mesh()
    mesh.ready_ledger, mesh.starts_warm = None, False
    with mesh:
        hub, port = mesh.hub, int(mesh.url.rpartition(":")[2])
        until(lambda: "transit install" in hub.log.read_text(), "the next step")
        assert f"{mesh.url}/admin/enter/" in hub.log.read_text()
        assert (
            Node(mesh, "rival").fails("serve", "--port", port)
            == f"Port {port} is in use; stop what uses it, or choose another with --port.\n"
        )

        family = whole_family(hub)
        (process := psutil.Process(hub.process.pid)).suspend()
        next(child for child in process.children() if "cluster" in child.cmdline()[-1]).kill()
        process.kill()  # not its process group, and with no time to notice that its child has gone
        hub.process.wait()
        until(lambda: all(map(is_gone, family)), "the children to end")

        hub.cli("send", "operator", "while it is stopped", "--as-operator")
        hub.command = hub.command[:3]
        family = whole_family(hub.start())
        assert hub.cli("status")["host"] == "alpha"
        assert [entry["body"] for entry in hub.cli("inbox", "--as-operator")["entries"]] == ["while it is stopped"]
        os.killpg(hub.process.pid, signal.SIGINT)
        assert hub.process.wait(60) == 0
        until(lambda: all(map(is_gone, family)), "the children to end")
        assert "Traceback" not in hub.log.read_text()
        with socket.create_server(("127.0.0.1", port)):
            assert not list(hub.data.glob("*.sock"))


def test_the_demo_loses_nothing_and_leaves_nothing(mesh):
    (scratch := mesh.root / "scratch").mkdir()
    done = subprocess.run(
        [TRANSIT, "demo"], env=mesh.beta.env({"TMPDIR": str(scratch)}), capture_output=True, timeout=400, check=False
    )
    output = done.stdout.decode()
    assert done.returncode == 0, done.stderr
    assert (output.count("</transit>"), output.count("is spooled"), output.count(" injected")) == (7, 2, 7)
    assert 'kind="request.stalled"' in output and 'reason="blocked"' in output
    assert list(scratch.iterdir()) == []
