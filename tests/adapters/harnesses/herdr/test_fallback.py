"""A real hub and daemon against a fake Herdr."""

import json
import os
import re
import socket
import threading
from pathlib import Path

import pytest

from adapters.harnesses.herdr.api import socket_path
from mesh.client.daemon_client import call_daemon
from mesh.client.folder import DataFolder
from mesh.protocol.adapters.line import LINE
from tests.adapters.harnesses.herdr.fake import Agent, FakeHerdr, HangUp, Refusal
from tests.support.agents import BareSession, status_of
from tests.support.basics import TRANSIT, has, unique, until


class Desk:
    """The host `beta`, with Herdr on it, and a peer on the hub's host."""

    def __init__(self, mesh):
        self.node, self.peer = mesh.beta, mesh.hub.bare_agent()
        (folder := Path(self.node.env()["HOME"]) / ".config/herdr").mkdir(parents=True)
        self.herdr = FakeHerdr(folder / "herdr.sock")
        self._stranger = self.node.bare_session(pane_id="w0:p0")

    def open(self, kind="gemini", named=True, **more):
        pane = self.herdr.open(kind, unique("pane") if named else None, **more)
        pane.address = self.until(lambda: self.live(pane), "the pane's agent")[0]["address"]
        return pane

    def poll(self):
        """Has the daemon act on a new list now, as it does for a caller from a pane that it does not know."""
        lists = self.herdr.methods.count("agent.list")
        assert self._stranger.refusal("whoami") == "no_identity"
        assert self.herdr.methods.count("agent.list") > lists or self.herdr.is_closed

    def until(self, condition, what):
        """Without the wait for the daemon's own next poll, which `test_the_roster_follows_herdr` relies on."""
        self.poll()
        return until(condition, what)

    def live(self, pane):
        agents = self.peer.list_agents(query=pane.cwd)["agents"]
        return [agent for agent in agents if agent["status"] != "offline"]

    def close(self, pane):
        self.herdr.agents.remove(pane)
        self.until(lambda: not self.live(pane), "the pane's agent to be offline")

    def send(self, pane, message="hello"):
        return self.peer.send_message(to=pane.address, message=message)["id"]

    def state(self, id):
        return self.peer.message_status(id=id)["recipients"][0]["state"]

    def arrives(self, id):
        until(lambda: self.state(id) == "injected", f"{id} to be injected")

    def inside(self, pane):
        return self.node.bare_session(pane_id=pane.pane_id)

    def native(self, pane, **fields):
        session = BareSession(self.node, {"HERDR_PANE_ID": pane.pane_id})
        session.register(harness=pane.kind, cwd=pane.cwd, **fields)
        return session

    def problems(self):
        return " ".join(call_daemon(DataFolder(self.node.data), "status")["problems"])

    def restart(self, **env):
        self.node.kill()
        self.node.start(env)
        until(self.node.bare_session().connect, "the daemon").close()


@pytest.fixture(scope="module")
def shared_desk(shared_mesh):
    yield (desk := Desk(shared_mesh))
    desk.herdr.close()


@pytest.fixture
def desk(shared_desk, mesh):
    yield shared_desk
    shared_desk.herdr.agents.clear()


def ids_typed(pane):
    return [re.match(r'<transit from="[^"]+" id="(\w+)"', text)[1] for text in pane.typed]


def refusing(code):
    def refuse():
        raise Refusal(code) if code else HangUp

    return refuse


def test_the_socket_is_where_herdr_would_put_it_unless_the_setting_says_otherwise(monkeypatch):
    for variable, value, expected in [
        ("XDG_CONFIG_HOME", "/c", "/c/herdr/herdr.sock"),
        ("HERDR_SESSION", "default", "/c/herdr/herdr.sock"),
        ("HERDR_SESSION", "work", "/c/herdr/sessions/work/herdr.sock"),
        ("HERDR_SOCKET_PATH", "/run/h.sock", "/run/h.sock"),
    ]:
        monkeypatch.setenv(variable, value)
        assert socket_path(None) == Path(expected)
    assert socket_path("~/h.sock") == Path.home() / "h.sock"


def test_the_roster_follows_herdr(desk):
    unnamed = desk.herdr.open("Some Agent 2")
    invalid, underscored = desk.herdr.open(name="operator"), desk.herdr.open(name="code_review", status="working")
    pane = desk.open(status="done")
    assert has(desk.live(pane)[0], {"address": f"{pane.name}@beta", "harness": "gemini", "status": "idle"})
    assert has(desk.live(underscored)[0], {"address": "code-review@beta", "status": "busy", "title": "a task"})
    assert re.fullmatch(r"some-agent-2-\w{4}@beta", desk.live(unnamed)[0]["address"])
    assert re.fullmatch(r"gemini-\w{4}@beta", desk.live(invalid)[0]["address"])
    pane.status = "blocked"
    until(lambda: status_of(pane.address, desk.peer) == "busy", "the status")
    assert (desk.live(pane)[0]["attention"], desk.live(underscored)[0]["attention"]) == ("blocked", None)
    pane.status = "working"
    desk.until(lambda: not desk.live(pane)[0]["attention"], "the attention to clear")
    desk.close(pane)


def test_a_backlog_is_typed_whole_in_order_and_without_control_characters(desk):
    pane = desk.open()
    ids = [desk.send(pane, f"item {number}\n  a < b & 🚀 \x1b[201~\r") for number in range(50)]
    desk.arrives(ids[-1])
    assert ids_typed(pane) == ids
    assert "\nitem 7\n  a < b & 🚀 \ufffd[201~\ufffd\n" in pane.typed[7]


def test_a_quiet_message_is_typed_only_just_before_one_that_wakes(desk):
    pane, other = desk.open(), desk.open()
    quiet = desk.peer.send_message(to=pane.address, message="fyi", wake=False)["id"]
    desk.arrives(desk.send(other))
    assert pane.typed == []
    desk.arrives(waking := desk.send(pane))
    assert ids_typed(pane) == [quiet, waking]


def test_mail_waits_for_a_draft_a_turn_and_a_dialog(desk):
    drafting, working, blocked = panes = (
        desk.herdr.open(),
        desk.herdr.open(status="working"),
        desk.open(status="blocked"),
    )
    drafting.draft, ids = "drop the old table", {}
    for pane in panes:
        pane.address = desk.live(pane)[0]["address"]
        ids[pane] = [desk.send(pane, "use port 80"), desk.send(pane, "correction: 8080")]
    until(lambda: drafting.reads >= 2, "a second look at the draft")
    assert f"pane {drafting.pane_id} shows unsent text" in desk.problems()
    assert drafting.typed == working.typed == blocked.typed == []
    drafting.draft, working.status, blocked.status = "", "done", "idle"
    for pane in panes:
        desk.arrives(ids[pane][-1])
        assert ids_typed(pane) == ids[pane]
    assert desk.problems() == ""


def test_an_error_after_typing_brings_no_second_prompt(desk):
    pane = desk.open()
    pane.after_typing = [refusing(code) for code in ("agent_prompt_stalled", "timeout", "agent_not_running", None)]
    ids = [desk.send(pane) for _ in range(5)]
    for id in ids:
        desk.arrives(id)
    assert ids_typed(pane) == ids


@pytest.mark.parametrize(("typed_since", "keys"), [("", ["enter"]), ("drop the old table", [])])
def test_an_envelope_stuck_in_the_prompt_is_submitted_unless_somebody_has_added_to_it(desk, typed_since, keys):
    pane = desk.open()

    def stick():
        pane.draft = pane.typed[0] + typed_since
        raise Refusal("agent_prompt_stalled")

    pane.after_typing = [stick]
    desk.arrives(id := desk.send(pane))
    assert (ids_typed(pane), pane.keys) == ([id], keys)


def test_what_is_typed_at_a_suspended_agent_stays_open_until_it_shows_and_is_not_typed_again(desk):
    pane, unread = desk.open(), []

    def read_nothing():
        unread.append(pane.typed.pop())
        raise Refusal("agent_prompt_stalled")

    pane.after_typing = [read_nothing]
    id = desk.send(pane)
    until(lambda: pane.reads >= 4, "another look at the pane")
    assert (desk.state(id), pane.typed) == ("queued", [])
    pane.typed += unread
    desk.arrives(id)
    assert ids_typed(pane) == [id]


def test_an_error_before_typing_is_tried_again_and_nothing_overtakes(desk):
    pane = desk.open()
    pane.refusals = ["agent_not_ready", "agent_prompt_failed"]
    ids = [desk.send(pane), desk.send(pane)]
    desk.arrives(ids[-1])
    assert ids_typed(pane) == ids


def test_what_was_typed_at_an_agent_as_it_ended_goes_to_the_next_of_that_name(desk):
    pane = desk.open()
    pane.after_typing = [lambda: (desk.herdr.agents.remove(pane), refusing("agent_not_running")())]
    id = desk.send(pane)
    desk.until(lambda: not desk.live(pane), "the agent to be offline")
    assert desk.state(id) == "queued"
    successor = desk.herdr.open(name=pane.name)
    desk.poll()
    desk.arrives(id)
    assert ids_typed(successor) == [id]


def test_the_next_agent_in_a_terminal_does_not_inherit_the_name_that_herdr_cleared(desk):
    desk.close(pane := desk.open())
    pane.name = None
    desk.herdr.agents.append(pane)
    assert desk.until(lambda: desk.live(pane), "the next agent")[0]["address"] != pane.address


@pytest.mark.parametrize("is_seen_stopped", [False, True])
def test_addresses_outlast_a_live_update_of_herdr(desk, is_seen_stopped):
    panes = [desk.open(named=named, shell_pid=os.getpid()) for named in (False, True)]
    other_shell = desk.open(named=False, shell_pid=os.getpid())
    if is_seen_stopped:
        desk.herdr.close()
        desk.poll()
    other_shell.shell_pid = os.getppid()
    desk.herdr.update()
    if is_seen_stopped:
        desk.herdr.start()
    desk.poll()
    for pane in panes:
        desk.arrives(id := desk.send(pane))
        assert (ids_typed(pane), [agent["address"] for agent in desk.live(pane)]) == ([id], [pane.address])
    until(lambda: [each for each in desk.live(other_shell) if each["address"] != other_shell.address], "a new agent")


def test_a_herdr_that_would_type_into_a_dialog_is_reported(desk):
    desk.herdr.version = "0.8.0"
    until(lambda: "update it to 0.8.2" in desk.problems(), "the warning")
    desk.herdr.version = "0.10.0-preview"
    until(lambda: "0.8.2" not in desk.problems(), "the warning to go")


def test_a_session_whose_variables_cannot_be_read_is_in_the_pane_that_its_adapter_names(desk):
    pane = desk.open("pi", named=False)
    # On macOS, this is what a process looks like once it has set its title.
    session = BareSession(desk.node, without_variables=True)
    session.register(harness="pi", cwd=pane.cwd, pane_id=pane.pane_id)
    desk.poll()
    assert session.address == pane.address
    assert [agent["address"] for agent in desk.live(pane)] == [pane.address]


def test_a_crash_of_the_daemon_while_typing_types_nothing_twice(desk):
    pane, crashed = desk.open(named=False), threading.Event()
    pane.after_typing = [crashed.wait]
    ids = [desk.send(pane), desk.send(pane)]
    until(lambda: pane.typed, "the first prompt")
    desk.restart()
    crashed.set()
    desk.arrives(ids[-1])
    assert ids_typed(pane) == ids
    assert [agent["address"] for agent in desk.live(pane)] == [pane.address]


def test_agents_outlast_a_confused_herdr_and_come_back_with_a_stopped_one(desk):
    pane = desk.open(named=False)
    desk.herdr.is_confused = True
    desk.until(lambda: "does not list its agents" in desk.problems(), "the problem")
    assert desk.live(pane)
    desk.herdr.is_confused = False
    desk.herdr.close()
    desk.until(lambda: not desk.live(pane), "the agent to be offline")
    id = desk.send(pane)
    desk.herdr.start()
    desk.poll()
    desk.arrives(id)
    assert ids_typed(pane) == [id]


class TestIdentity:
    def test_a_caller_is_its_panes_agent_even_after_the_pane_has_moved(self, desk):
        pane = desk.herdr.open("amp", unique("pane"), shell_pid=os.getpid())
        caller = desk.node.session({"HERDR_PANE_ID": pane.pane_id})
        assert has(caller.whoami(), {"address": f"{pane.name}@beta", "adapter": "herdr"})
        pane.move()
        caller.send_message(to=desk.peer.address, message="moved")
        pane.address = desk.peer.receive().attrs["from"]
        assert pane.address == f"{pane.name}@beta"
        desk.arrives(desk.send(pane))

    def test_a_pane_id_from_elsewhere_names_nobody(self, desk):
        elsewhere = desk.open(shell_pid=desk.node.process.pid)
        assert desk.inside(elsewhere).refusal("whoami") == "no_identity"
        assert desk.node.bare_session(pane_id="w9:p9").refusal("whoami") == "no_identity"

    @pytest.mark.parametrize(
        ("kind", "chain", "is_own"),
        [
            ("gemini", ["gemini", "gemini"], True),
            ("qwen", ["sh qwen", "qwen", "qwen"], True),
            ("gemini", ["gemini", "sh", "gemini"], False),
            ("gemini", ["gemini", "sh", "claude"], False),
            ("claude", ["claude", "sh"], True),
            ("claude", ["claude", "claude"], False),
            ("claude", ["claude", "sh", "qwen"], False),
            ("codex", ["sh codex", "node codex.js", "codex"], True),
        ],
    )
    def test_a_second_harness_is_not_taken_for_the_panes_agent(self, desk, kind, chain, is_own):
        pane = desk.herdr.open(kind, shell_pid=os.getpid())
        (folder := desk.node.mesh.root / unique("chain")).mkdir()
        command = [TRANSIT, "inbox", "--json"]
        for depth, link in enumerate(reversed(chain)):
            program, _, script = link.partition(" ")
            (path := folder / str(depth) / (script or "start")).parent.mkdir()
            path.write_text('"$@"; exit\n')
            path.with_name(program).symlink_to("/bin/sh")
            command = [path.with_name(program), path, *command]
        with (output := folder / "output").open("wb") as file:
            desk.node.spawn(command, {"HERDR_PANE_ID": pane.pane_id}, stdout=file).wait(60)
        assert json.loads(output.read_text()).get("error", {}).get("code") == (None if is_own else "no_identity")


class TestTheLine:
    @pytest.mark.parametrize("is_told_of", [True, False], ids=["connected", "only found among the processes"])
    def test_a_harness_that_acts_on_typed_text_gets_it_in_place_of_bodies(self, desk, is_told_of):
        pane = Agent("gemini", unique("pane"))
        harness = desk.node.session({"HERDR_PANE_ID": pane.pane_id} if is_told_of else None)
        pane.shell_pid = None if is_told_of else harness.process.pid
        pane.draft = "half a thought"
        desk.herdr.agents.append(pane)
        [agent] = desk.until(lambda: desk.live(pane), "the pane's agent")
        pane.address = agent["address"]
        ids = [desk.send(pane, "see @secret.txt"), desk.send(pane, "and more")]
        until(lambda: "unsent text" in desk.problems(), "doctor to tell of the draft")
        pane.draft = ""
        until(lambda: pane.typed, "the line")
        assert desk.live(pane)[0]["push"] and [desk.state(id) for id in ids] == ["queued", "queued"]
        if is_told_of:
            assert harness.bodies() == ["see @secret.txt", "and more"]
            desk.send(pane)
            until(lambda: pane.typed[1:], "another line")
        assert pane.typed == [LINE] * (2 if is_told_of else 1)


class TestNames:
    def test_claim_name_renames_the_pane_and_the_old_address_forwards(self, desk):
        pane, name = desk.open(named=False), unique("claimed")
        assert desk.inside(pane).claim_name(name=name) == {"address": f"{name}@beta"}
        assert pane.name == name
        desk.arrives(id := desk.send(pane))
        assert ids_typed(pane) == [id]

    def test_a_name_that_herdr_refuses_changes_nothing(self, desk):
        other, pane = desk.herdr.open(name=unique("pane")), desk.open()
        desk.inside(other).claim_name(name=unique("first"))
        desk.herdr.is_confused = True
        assert desk.inside(pane).refusal("claim_name", name=unique("new")) == "conflict"
        desk.herdr.is_confused = False
        assert desk.inside(pane).refusal("claim_name", name=other.name) == "name_taken"
        assert desk.inside(pane).whoami()["address"] == pane.address == f"{pane.name}@beta"

    def test_a_rename_in_herdr_is_followed_but_a_pin_comes_first(self, desk):
        (folder := desk.node.mesh.root / unique("project")).mkdir()
        pin = unique("pinned")
        pins = {str(folder.resolve()): pin}
        (desk.node.data / "pins.json").write_text(json.dumps(pins))
        pinned = desk.herdr.open(name=unique("pane"), cwd=str(folder))
        pane = desk.open(named=False)
        pinned.name, pane.name = unique("pane"), unique("later")
        desk.until(lambda: desk.live(pane)[0]["address"] == f"{pane.name}@beta", "the new name")
        assert [agent["address"] for agent in desk.live(pinned)] == [f"{pin}@beta"]


class TestNativeAdapters:
    def test_by_default_mail_waits_for_the_adapter_and_doctor_says_why(self, desk):
        pane = desk.open("pi", named=False)
        id = desk.send(pane)
        assert desk.inside(pane).whoami()["adapter"] is None
        fixes = [check["fix"] for check in desk.node.cli("doctor")["checks"] if pane.pane_id in check["detail"]]
        assert len(fixes) == 1 and "transit install pi" in fixes[0]
        native = desk.native(pane)
        assert (native.address, native.receive().id, pane.typed) == (pane.address, id, [])

        native.close()
        until(lambda: status_of(pane.address, desk.peer) != "idle", "the session to end")
        desk.poll()
        assert desk.native(pane).address != pane.address

    @pytest.mark.parametrize("named", [True, False])
    def test_an_agent_is_never_offline_while_its_session_takes_over_from_the_pane(self, desk, named):
        pane = desk.open("pi", named=named)
        [before] = desk.live(pane)
        desk.native(pane)
        [after] = until(lambda: [agent for agent in desk.live(pane) if agent["push"]], "the adapter")
        assert (after["address"], after["since"]) == (before["address"], before["since"])

    def test_a_session_with_a_name_of_its_own_does_not_make_off_with_the_panes(self, desk):
        pane = desk.open("pi")
        id = desk.send(pane)
        native = desk.native(pane, name=unique("own"))
        assert native.bodies() == []
        assert desk.state(id) == "queued"

    def test_a_session_that_registers_before_herdr_lists_it_gets_the_panes_name(self, desk):
        pane = Agent("pi", unique("pane"))
        desk.native(pane)
        desk.herdr.agents.append(pane)
        until(lambda: desk.live(pane), "the session")
        desk.until(lambda: desk.live(pane)[0]["address"] == f"{pane.name}@beta", "the pane's name")
        pane.move()
        desk.restart()
        desk.poll()
        listed = until(lambda: desk.live(pane), "the roster")
        assert [agent["address"] for agent in listed] == [f"{pane.name}@beta"]

    def test_a_session_that_shows_no_pane_id_still_wins_the_name_that_it_asks_for(self, desk):
        pane = desk.open("pi")
        id = desk.send(pane)
        (native := desk.node.bare_session()).register(name=pane.name, cwd=pane.cwd)
        assert (native.address, native.receive().id) == (pane.address, id)
        desk.poll()
        assert len(desk.live(pane)) == 1

    def test_a_window_of_the_shared_codex_server_is_found_by_its_folder(self, desk):
        class Server(BareSession):
            child = ("true", "app-server")

        first, second = desk.herdr.open("codex", unique("pane")), desk.open("codex")
        server = Server(desk.node, {"HERDR_PANE_ID": first.pane_id})
        assert server.register(harness="codex", cwd=second.cwd)["address"] == second.address
        desk.poll()
        assert [len(desk.live(first)), len(desk.live(second))] == [1, 1]
        assert first.pane_id in desk.problems() and second.pane_id not in desk.problems()

    def test_prefer_types_only_while_no_adapter_is_registered(self, desk):
        desk.restart(TRANSIT_DELIVERY_MODE="prefer")
        pane = desk.open("claude")
        desk.arrives(before := desk.send(pane))
        native = desk.native(pane)
        desk.poll()
        assert (native.address, desk.send(pane)) == (pane.address, native.receive().id)
        native.adapter.shutdown(socket.SHUT_RDWR)
        desk.arrives(between := desk.send(pane))
        native.register(harness="claude", cwd=pane.cwd)
        assert desk.send(pane) == native.receive().id
        assert ids_typed(pane) == [before, between]
        desk.restart()
