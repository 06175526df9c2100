"""A real hub, daemon, `transit mcp` and tmux, with a stand-in for the harness."""

import os
import shutil
import signal
import time

import pytest

from mesh.protocol.adapters.line import LINE
from tests.adapters.harnesses.tmux.window import Tmux, Window
from tests.support.agents import status_of
from tests.support.basics import has, unique, until

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")

SETTINGS = {"TRANSIT_STALL_SECONDS": "1"}
TIME_TO_TYPE = 1.5  # A line that is not due would have been pasted by then, unless the machine is busy.


@pytest.fixture
def tmux(mesh):
    yield (server := Tmux(mesh.beta))
    server("kill-server")


@pytest.fixture
def peer(mesh):
    return mesh.hub.bare_agent()


def send(peer, window, message="see @secret.txt", **more):
    return peer.send_message(to=window.address, message=message, **more)["id"]


def listed(peer, window):
    return peer.list_agents(query=window.address)["agents"][0]


def state(peer, id):
    return peer.message_status(id=id)["recipients"][0]["state"]


def test_one_line_is_outstanding_until_the_inbox_is_read_even_across_a_restart(mesh, tmux, peer):
    role = mesh.beta.bare_agent(name := unique("role"))
    role.close()
    until(lambda: status_of(role.address, peer) == "offline", "the role to be free")
    first = send(peer, role, "from before the start")

    window = Window(tmux, TRANSIT_AGENT_NAME=name, TRANSIT_TMUX_WAKE=" Yes ")
    window.gets_line(1)
    assert has(listed(peer, window), {"harness": "kimi", "status": "idle", "push": True})
    send(peer, window, "second")
    mesh.beta.kill(signal.SIGTERM)
    mesh.beta.start()
    until(lambda: listed(peer, window)["push"], "`transit mcp` to connect again by itself")
    time.sleep(TIME_TO_TYPE)
    assert window.log("keys").count(LINE) == 1

    assert window.bodies() == ["from before the start", "second"]
    send(peer, window, "quiet", wake=False)
    time.sleep(TIME_TO_TYPE)
    assert window.log("keys").count(LINE) == 1 and state(peer, first) == "queued"
    assert "to read its inbox and close it" in str(mesh.hub.cli("delivery", "show", first))
    window.mark_handled(delivery_id=first)
    send(mesh.beta.bare_agent(), window, "from the same host")
    window.gets_line(2)
    assert window.lines() == [LINE, LINE]
    assert window.wait_for_message(timeout_seconds=0)["entries"] and len(window.bodies()) == 3

    window.process.stdin.close()  # This ends `transit mcp`, and the harness runs on.
    until(lambda: status_of(window.address, peer) == "offline", "the agent to be offline")


def test_nothing_is_typed_while_anything_is_in_the_way(tmux, peer):
    window = Window(tmux)
    window.show("dialog")
    until(lambda: listed(peer, window)["attention"] == "blocked", "the dialog to be noticed")
    send(peer, window)
    window.is_held_by("shows a dialog")

    # Each obstacle begins before the last one ends.
    tmux("copy-mode", "-t", window.pane)
    window.show("idle")
    window.is_held_by("copy-mode")
    tmux("set-option", "-w", "-t", window.pane, "synchronize-panes", "on")
    window.press("-X", "cancel")
    window.is_held_by("synchronize-panes")
    tmux("select-pane", "-d", "-t", window.pane)
    tmux("set-option", "-w", "-t", window.pane, "synchronize-panes", "off")
    window.is_held_by("input turned off")
    window.show("busy")
    until(lambda: has(listed(peer, window), {"status": "busy", "attention": None}), "the turn to be noticed")
    tmux("select-pane", "-e", "-t", window.pane)
    window.press("draft")
    until(lambda: "draft" in window.screen(), "the echo")
    window.show("idle")
    window.is_held_by("unsent text")
    assert window.log("keys") == "draft"

    window.press("C-u")
    window.gets_line(1)
    assert window.lines() == [LINE]


def test_a_dialog_that_opens_after_the_paste_gets_no_enter_and_a_shell_in_front_gets_nothing(tmux, peer):
    window = Window(tmux)
    window.show("dialog", "after_paste")
    send(peer, window)
    window.is_held_by("shows a dialog")
    assert LINE in window.log("keys") and not window.lines()
    window.show("idle")
    window.gets_line(1)
    assert window.lines() == [LINE]

    window.read_inbox()
    os.kill(window.process.pid, signal.SIGSTOP)
    until(lambda: "Stopped" in window.screen(), "the shell to be in front")
    send(peer, window)
    window.is_held_by("does not have the harness in front")
    assert "Transit:" not in window.screen()


def test_requests_stall_and_are_cancelled_as_for_an_agent_that_pulls(tmux, peer):
    window = Window(tmux)
    id = send(peer, window, expect_reply_seconds=600)
    window.gets_line(1)
    assert peer.receive().attrs["reason"] == "unseen"
    assert [entry["id"] for entry in window.read_inbox()["entries"]] == [id]
    peer.cancel_message(id=id)
    window.gets_line(2)
    assert state(peer, id) == "dead"
    assert [entry["kind"] for entry in window.read_inbox()["entries"]] == ["request.cancelled"]


def test_an_agent_that_cannot_have_the_line_pulls_and_doctor_says_why(mesh, tmux, peer):
    (outer := mesh.root / "goose").symlink_to("/bin/sh")
    other_pane = tmux.open_shell()
    reasons = {
        "that TMUX_PANE names": Window(tmux, TMUX_PANE=other_pane),
        "does not run in tmux": Window(tmux, TMUX=""),
        "does not know its harness's prompt": Window(tmux, program="something"),
        "the harness that started it": Window(tmux, under=[outer, "-c", '"$@"; exit', "sh"]),
        "must be true or false": Window(tmux, TRANSIT_TMUX_WAKE="ture"),
        "": Window(tmux, TRANSIT_TMUX_WAKE="OFF"),
    }
    for reason, window in reasons.items():
        assert window.whoami()["adapter"] is None and not listed(peer, window)["push"]
        assert reason in window.problem() and bool(reason) == bool(window.problem())


def test_a_session_that_registers_takes_the_placeholders_place(tmux, peer):
    window = Window(tmux, TRANSIT_AGENT_NAME="")
    address = window.whoami()["address"]
    assert window.register(harness="kimi", features=["pulls"], status="busy")["address"] == address
    window.address = address
    id = send(peer, window, "first")
    window.gets_line(1)  # The turn was interrupted, of which no hook tells.

    assert window.register(harness="kimi")["address"] == address
    assert window.receive().body == "first"
    until(lambda: state(peer, id) == "injected", "the receipt")
    window.register(harness="kimi", features=["pulls"])
    send(peer, window, "second")
    window.gets_line(2)
    assert window.bodies() == ["second"] and window.lines() == [LINE, LINE]


def test_an_agent_is_never_offline_while_its_session_takes_over_from_the_placeholder(tmux, peer):
    window = Window(tmux)
    [before] = until(lambda: peer.list_agents(query=window.address)["agents"], "the placeholder")
    window.register(harness="kimi", title="its own")
    until(lambda: listed(peer, window)["title"] == "its own", "the session")
    assert listed(peer, window)["since"] == before["since"]


def test_a_harness_whose_hook_is_about_to_register_it_gets_no_placeholder(tmux, peer):
    window = Window(tmux, program="gemini", is_agent=False, TRANSIT_AGENT_NAME="")
    assert window.refusal("whoami") == "no_identity"
    assert window.register(harness="gemini", features=["pulls"])["address"] == window.whoami()["address"]
