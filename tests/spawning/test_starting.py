"""Starting and stopping agents, with a real hub, real daemons and real tmux."""

import os
import pty
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from mesh.client.processes import is_alive
from tests.e2e.commands.test_operator_host import operator_host
from tests.support.agents import Refused, status_of
from tests.support.basics import TRANSIT, has, unique, until
from tests.support.shapes import check_result


def refusal(session, **arguments):
    with pytest.raises(Refused) as refused:
        session.spawn_agent(**arguments)
    return refused.value.code, refused.value.error["message"]


def test_a_worker_is_started_in_a_worktree_stopped_and_resumed(mesh, lead, shop):
    shop.restart(MODEL_KEY="new", TRANSIT_SECRET_KEY="hidden")
    model = "a b $(touch x) #{pid};"
    started = lead.spawn_agent(name="w1", worktree="feat/a", model=model, message="Fix it.", **shop.where)
    address, folder = f"w1@{shop.node.name}", str(shop.repo / ".transit-worktrees/feat/a")
    assert started == {"address": address, "folder": folder, "status": "idle", "attention": None}
    check_result("spawn_agent", started)
    assert (shop.notes("w1", "arguments"), shop.notes("w1", "cwd")) == ([["--model", model]], [folder])
    [environment] = shop.notes("w1", "environment")
    assert {name for name in environment if name.startswith("TRANSIT_")} == {"TRANSIT_DATA_DIR", "TRANSIT_AGENT_NAME"}
    assert environment["MODEL_KEY"] == "new" and not list(shop.node.data.glob("*.order"))
    os.umask(umask := os.umask(0o077))
    assert shop.notes("w1", "umask") == [umask]
    [envelope] = until(lambda: shop.notes("w1", "envelope"), "the message")
    assert f'from="{lead.address}"' in envelope and "Fix it." in envelope
    assert mesh.hub.cli("screen", address)["text"] == "The window of w1"

    assert mesh.hub.bare_agent().refusal("stop_agent", address=address) == "forbidden"
    lead.claim_name(name=f"renamed-{shop.node.name}")
    assert lead.stop_agent(address=address) == lead.stop_agent(address=address) == {"address": address}
    assert (status_of(address, lead), shop.windows()) == ("offline", [])
    assert "no open window" in mesh.hub.fails("screen", address)

    again = ["spawn", "pi", "w1", "--folder", shop.repo, "--worktree", "feat/a", "--resume", "--as-operator"]
    assert f"transit attach {address}" in mesh.hub.run(*again, "--host", shop.node.name).stdout.decode()
    assert shop.notes("w1", "arguments")[1] == ["--session", f"s{shop.notes('w1', 'pid')[0]}"]
    assert lead.refusal("stop_agent", address=address) == "forbidden"
    os.kill(shop.notes("w1", "pid")[1], signal.SIGKILL)
    until(lambda: status_of(address, lead) == "offline" and not shop.windows(), "its window to close")


def test_a_refusal_names_its_cause_and_leaves_nothing(mesh, lead, shop):
    (shop.home / "code/out").symlink_to(shop.home)
    (person := shop.node.bare_agent("dev")).close()
    until(lambda: status_of(person.address, lead) == "offline", "the roster")
    for change, code, cause in [
        ({"host": "beta"}, "forbidden", "TRANSIT_SPAWN_FOLDERS"),
        ({"host": "nowhere"}, "no_route", "nowhere"),
        ({"folder": "~/code/out", "name": "dev"}, "forbidden", "TRANSIT_SPAWN_FOLDERS"),
        ({"folder": "~/code/gone"}, "not_found", "gone"),
        ({"name": "dev"}, "name_taken", "somebody else's"),
        ({"harness": "claude"}, "not_found", "PATH"),
        ({"harness": "sh"}, "invalid_argument", "opencode"),
        ({"model": "--yolo"}, "invalid_argument", "--yolo"),
        ({"resume": True}, "not_found", "no conversation"),
        ({"worktree": "main"}, "conflict", "checked out"),
        ({"worktree": "feat/b", "model": "broken", "message": "Hello."}, "conflict", "No key is set."),
    ]:
        found, message = refusal(lead, **{"name": "w1"} | shop.where | change)
        assert (found, cause in message) == (code, True), message
    assert "TRANSIT_SPAWN_BY" in refusal(mesh.hub.bare_agent(), name="w1", **shop.where)[1]
    assert lead.refusal("stop_agent", address=person.address) == "forbidden"
    assert (shop.windows(), shop.git("branch"), os.listdir(shop.repo)) == ([], "* main", [".git"])  # noqa: PTH208
    assert status_of(f"w1@{shop.node.name}", lead) is None

    (shop.home / "bin/tmux").unlink()
    assert refusal(lead, name="w1", **shop.where)[0] == "not_found"
    assert b"finds no tmux" in shop.node.run("doctor", env=shop.settings).stdout
    shop.node.kill()
    until(lambda: refusal(lead, name="w1", **shop.where)[0] == "no_route", "the host to be offline")


def test_calls_at_once_get_one_agent_for_a_name_and_no_more_than_the_limit(lead, shop):
    def start(name):
        try:
            return lead.spawn_agent(name=name, worktree="shared", **shop.where)["status"]
        except Refused as refused:
            return refused.code

    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(start, ["w1"] * 3)) == ["idle", "name_taken", "name_taken"]
        assert sorted(pool.map(start, ["w2", "w3", "w4"])) == ["idle", "rate_limited", "rate_limited"]
    assert len(shop.windows()) == 2
    assert start("w1") == "name_taken"


def test_a_program_that_ignores_sigterm_and_its_window_is_killed(lead, shop):
    address = lead.spawn_agent(name="w1", model="stubborn", **shop.where)["address"]
    program = psutil.Process(shop.notes("w1", "pid")[0])
    check_result("stop_agent", lead.stop_agent(address=address))
    until(lambda: not is_alive(program), "the program to end")
    assert shop.notes("w1", "signal") == ["TERM"]


def test_one_that_does_not_register_is_blocked_and_keeps_its_mail_and_worktree_when_stopped(lead, shop):
    started = lead.spawn_agent(name="w1", model="asking", worktree="feat-a", **shop.where)
    assert has(started, {"status": "busy", "attention": "blocked"})
    lead.send_message(to=started["address"], message="Fix it.")
    (work := shop.repo / ".transit-worktrees/feat-a/work.txt").touch()
    lead.stop_agent(address=started["address"])
    assert work.exists() and shop.windows() == shop.notes("w1", "typed") == []

    lead.spawn_agent(name="w1", **shop.where)
    assert "Fix it." in until(lambda: shop.notes("w1", "envelope"), "the message")[0]


def test_a_dialog_holds_the_name_through_a_crash_until_a_person_answers_it(mesh, lead, shop):
    address = f"w1@{shop.node.name}"
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(refusal, lead, name="w1", model="asking", message="Fix it.", **shop.where)
        until(lambda: shop.notes("w1", "pid"), "the window")
        shop.node.kill()
        assert outcome.result()[0] == "hub_unavailable"
    shop.restart()
    blocked = {"status": "busy", "attention": "blocked"}
    until(lambda: has(lead.list_agents(query=address)["agents"][0], blocked), "the roster")
    assert refusal(lead, name="w1", **shop.where)[0] == "name_taken"
    assert shop.node.bare_session().register(name="w1")["address"] != address
    assert "Trust this folder?" in mesh.hub.cli("screen", address)["text"]
    assert "needs a terminal" in shop.node.fails("attach", "w1")

    keyboard, terminal = pty.openpty()
    shop.node.spawn([TRANSIT, "attach", "w1"], {"TERM": "xterm"}, stdin=terminal, stdout=terminal)
    until(lambda: shop.tmux("list-clients"), "the person to attach")
    os.write(keyboard, b"yes\r")
    [envelope] = until(lambda: shop.notes("w1", "envelope"), "the message")
    assert "Fix it." in envelope and shop.notes("w1", "typed") == ["yes"]
    assert len(mesh.ledger(address)) == 1
    lead.stop_agent(address=address)
    os.close(keyboard)
    os.close(terminal)


def test_a_crash_before_the_window_opens_leaves_no_agent_and_no_worktree(lead, shop):
    tmux = (shop.home / "bin/tmux").resolve()
    shop.program("tmux", "kill -9 $PPID")
    assert refusal(lead, name="w1", worktree="feat-a", message="Fix it.", **shop.where)[0] == "hub_unavailable"
    assert (shop.repo / ".transit-worktrees/feat-a").is_dir()
    shop.program("tmux", f'exec "{tmux}" "$@"')
    shop.restart()
    until(lambda: shop.git("branch") == "* main", "the worktree to go")
    assert lead.spawn_agent(name="w1", **shop.where)["status"] == "idle"
    assert (len(shop.notes("w1", "pid")), shop.notes("w1", "envelope")) == (1, [])


def test_a_hub_that_crashes_meanwhile_hears_of_the_start_afterwards(own_mesh, make_shop):
    shop = make_shop(own_mesh, "*")
    lead = shop.node.bare_agent()
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(refusal, lead, name="w1", model="asking", message="Fix it.", **shop.where)
        until(lambda: shop.notes("w1", "pid"), "the window")
        own_mesh.hub.kill()
        assert outcome.result()[0] == "hub_unavailable"
    shop.tmux("send-keys", "Enter")
    own_mesh.hub.start()
    assert "Fix it." in until(lambda: shop.notes("w1", "envelope"), "the message")[0]
    assert refusal(lead, name="w1", **shop.where)[0] == "name_taken"
    assert len(shop.windows()) == 1


def test_under_systemd_tmux_gets_a_scope_of_its_own_if_it_can(lead, shop):
    shop.program("systemd-run", 'echo "$1 $2" > "$HOME/scope"; shift 5; exec "$@"')
    shop.restart(INVOCATION_ID="1", MODEL_KEY="old")
    lead.spawn_agent(name="w1", **shop.where)
    assert (shop.home / "scope").read_text() == "--user --scope\n"

    shop.program("systemd-run", "exit 1")
    shop.restart(INVOCATION_ID="2")
    lead.spawn_agent(name="w2", **shop.where)
    assert "no scope of its own" in shop.node.log.read_text()
    assert "MODEL_KEY" not in shop.notes("w2", "environment")[0]
    lead.stop_agent(address=f"w1@{shop.node.name}")
    assert len(shop.windows()) == 1


def test_the_commands_run_an_agent_from_an_operators_own_machine(mesh, shop):
    laptop, address = operator_host(mesh), f"w1@{shop.node.name}"
    where = ["--host", shop.node.name, "--folder", shop.repo, "--as-operator"]
    started = laptop.cli("spawn", "pi", "w1", *where, "--message", (word := unique("heron")))
    assert started == {"address": address, "folder": str(shop.repo), "status": "idle", "attention": None}
    assert "The window of w1" in laptop.cli("screen", address)["text"]
    [first] = laptop.cli("tail", "--no-follow", "--since", "1h", "--grep", word)["messages"]
    assert laptop.cli("tail", "--no-follow", "--thread", first["id"])["messages"] == [first]
    assert laptop.cli("stop", address, "--as-operator") == {"address": address}
    laptop.cli("name", "rename", address, "w2")
    laptop.cli("name", "release", f"w2@{shop.node.name}")
    assert shop.node.name not in str(laptop.cli("name", "list"))
