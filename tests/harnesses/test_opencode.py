import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harnesses.drivers.plugins import Kilo, OpenCode
from tests.harnesses.model import Call, Say
from tests.harnesses.scenarios.common import catch_up, running_command
from tests.harnesses.scenarios.plugins import HANDOVER_SECONDS, PluginScenarios, leaves_its_mail_to_the_next_session
from tests.harnesses.scenarios.verbatim import VerbatimScenarios
from tests.harnesses.terminal import TIMEOUT, until
from tests.support.agents import befriend
from tests.support.http import fetch, free_port

NOTICE = "Transit: there may be new messages."


class Server:
    """`opencode serve` or `kilo serve`, which has no window."""

    def __init__(self, desk):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        desk.terminal.open([desk.pin.harness, "serve", "--port", port], desk.project, {}).shows("listening")

    def ask(self, path, body=None, method=None):
        data = None if body is None else json.dumps(body).encode()
        status, answer = fetch(self.url + path, data, {"Content-Type": "application/json"}, method, TIMEOUT)
        assert status == 200, answer
        return json.loads(answer)

    def prompt(self, session, text, **more):
        self.ask(f"/session/{session}/message", {"parts": [{"type": "text", "text": text}], **more})


def new_session(desk, server):
    before = desk.live().keys()
    session = server.ask("/session", {})["id"]
    (address,) = until(lambda: desk.live().keys() - before, "the session to register")
    return session, address


class TestOpenCode(PluginScenarios):
    driver = OpenCode

    def test_a_session_keeps_its_agent_and_model(self, desk, peer):
        server = Server(desk)
        session, address = new_session(desk, server)
        server.prompt(session, "Plan it.", agent="plan", model={"providerID": "mock", "modelID": "other"})
        request = desk.hears(peer.send_message(to=address, message="Now edit the files.")["id"])
        assert request.body["model"] == "other"
        messages = [message["info"] for message in server.ask(f"/session/{session}/message")]
        assert [message["agent"] for message in messages if message["role"] == "user"] == ["plan", "plan"]

    @pytest.mark.parametrize("fresh", [True, False], ids=["fresh", "after-a-turn-in-build"])
    def test_a_window_switched_to_plan_stays_in_plan(self, desk, fresh):
        window = desk.start()
        if not fresh:
            desk.prompt(window, Say("Built."))
            window.shows("Built.")
            assert not desk.driver.is_read_only(desk.model.requests[0])
        window.press("Tab")
        until(lambda: re.search(rf"{desk.driver.read_only_mode} +·", window.screen()), "the mode to change")
        time.sleep(1)  # the plugin looks five times a second
        assert desk.driver.is_read_only(desk.hears(desk.send(window, "Edit the files.")))
        window.shows("Edit the files.")

    def test_sessions_in_one_process_keep_separate_identities(self, desk):
        server = Server(desk)
        sessions = [new_session(desk, server) for _ in range(2)]
        scripts = [
            desk.model.when(
                f"task of {session}", desk.driver.tool("send_message", to=desk.peer.address, message=session)
            )
            for session, _ in sessions
        ]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda pair: server.prompt(pair[0], f"task of {pair[0]}"), sessions))
        assert all(script.results for script in scripts)
        assert {(sent.body, sent.attrs["from"]) for sent in desk.peer.expect(2)} == set(sessions)

        (first, first_address), (second, second_address) = sessions
        text = desk.hears(desk.peer.send_message(to=second_address, message="for the second")["id"]).text
        assert f"task of {second}" in text
        assert f"task of {first}" not in text
        server.ask(f"/session/{second}", method="DELETE")
        until(lambda: desk.live().keys() == {first_address}, "the deleted session to go offline")

    def test_sessions_that_make_the_same_call_at_once_are_told_apart(self, desk):
        server = Server(desk)
        addresses = dict(new_session(desk, server) for _ in range(2))
        scripts = {session: desk.model.when(f"task of {session}", desk.driver.tool("whoami")) for session in addresses}
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda session: server.prompt(session, f"task of {session}"), addresses))
        for session, address in addresses.items():
            assert address in scripts[session].results[0]

    def test_a_subagent_acts_for_its_session(self, desk):
        window = desk.start()
        subagent = desk.model.when("the subagent's part", desk.driver.tool("whoami"))
        task = {"description": "Part", "prompt": "the subagent's part", "subagent_type": "general"}
        desk.prompt(window, Call("task", task))
        assert window.address in until(lambda: subagent.results, "the subagent's whoami")[0]
        assert desk.live().keys() == {window.address}

    def test_a_session_left_running_by_new_does_not_speak_for_the_window(self, desk):
        window = desk.start()
        waiting = desk.driver.shell("touch started; until [ -e release ]; do sleep 0.2; done")
        script = desk.prompt(window, waiting, desk.driver.tool("whoami"))
        until((desk.project / "started").exists, "the command to start")
        window.submit("/new")
        window.shows("Ask anything")
        assert catch_up(desk, window) == []
        (desk.project / "release").touch()
        until(lambda: script.results[1:], "the old session's whoami")
        assert f"@{desk.node.name}" in script.results[1]
        assert window.address not in script.results[1]

    def test_the_tools_need_no_approval_where_all_else_does(self, desk):
        desk.driver.configure(permission="ask")
        window = desk.start()
        assert window.address in desk.call(window, "whoami")


class TestKilo(TestOpenCode, VerbatimScenarios):
    driver = Kilo

    # Kilo takes mail only between turns.
    test_a_correction_arrives_bare_before_the_turn_goes_on = None
    test_a_run_of_one_prompt_acknowledges_its_mail_before_it_ends = None
    test_a_run_of_one_prompt_leaves_its_mail = leaves_its_mail_to_the_next_session

    def test_a_message_during_a_command_starts_a_turn_of_its_own(self, desk):
        window = desk.start()
        with running_command(desk, window):
            id = desk.send(window, "correction: 8080")
            time.sleep(HANDOVER_SECONDS)
        desk.hears(id)


class TestGuest:
    driver = OpenCode

    @pytest.fixture
    def guest(self, mesh, peer):
        guest = mesh.guest()
        befriend(guest, peer)
        return guest

    @pytest.fixture
    def desk(self, make_desk, mesh, guest):
        desk = make_desk(self.driver)
        server = {"type": "remote", "url": f"{mesh.url}/mcp", "headers": guest.headers}
        desk.driver.configure(mcp={"transit": server}, instructions=[f"{mesh.url}/skill.md"])
        return desk

    def told(self, desk, times):
        until(lambda: desk.model.requests and desk.model.requests[-1].text.count(NOTICE) >= times, "a notice")

    def test_a_message_wakes_it_and_it_answers_as_the_guest(self, desk, guest, peer):
        desk.launch().shows("Noted.")
        answer = desk.driver.tool("send_message", to=peer.address, message="It is green.")
        script = desk.model.when(NOTICE, desk.driver.tool("read_inbox"), answer)
        peer.drain()
        peer.send_message(to=guest.address, message="Is it green?")
        until(lambda: script.results[1:], "the answer")
        assert "Is it green?" in script.results[0]
        assert peer.receive().attrs["from"] == guest.address
        assert desk.live() == {}

    def test_it_checks_its_inbox_again_after_the_hub_restarts(self, desk, mesh):
        desk.launch()
        self.told(desk, 1)
        mesh.hub.kill()
        mesh.hub.start()
        self.told(desk, 2)

    def test_wakes_during_an_answer_make_one_notice_afterwards(self, desk, guest, peer):
        desk.model.when(NOTICE, Say("The long answer.", after=(go_on := threading.Event())))
        window = desk.launch()
        self.told(desk, 1)
        for number in range(3):
            peer.send_message(to=guest.address, message=f"message {number}")
        go_on.set()
        window.shows("Noted.")
        assert desk.model.requests[-1].text.count(NOTICE) == 2

    def test_the_hubs_skill_works_as_instructions(self, desk, mesh):
        desk.launch()
        assert fetch(f"{mesh.url}/skill.md")[1].decode().strip() in desk.hears(NOTICE).text

    def test_a_revoked_token_is_reported_to_the_user(self, desk, mesh, guest):
        window = desk.launch()
        self.told(desk, 1)
        mesh.hub.cli("agent", "revoke", guest.address.partition("@")[0])
        window.shows("the hub refuses this token")


class TestKiloGuest(TestGuest):
    driver = Kilo
