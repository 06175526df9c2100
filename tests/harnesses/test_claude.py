import json
import re
import shlex
import threading
import time

import psutil

from adapters.harnesses.claude.routes import InboxSocket
from mesh.protocol.schedules import HOLD_SECONDS
from tests.harnesses.drivers.claude import Claude, OldClaude
from tests.harnesses.drivers.starting import answer_waiting_mail, run_once, running
from tests.harnesses.model import Call, Say
from tests.harnesses.scenarios.common import AWKWARD, Scenarios, catch_up, envelope_in, ids_in, running_command, stopped
from tests.harnesses.terminal import until
from tests.support.basics import unique


def start_streaming(desk):
    """`claude -p` with its input held open, as the Agent SDK runs it."""
    command = [*desk.driver.command(), "-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json"]
    window = desk.terminal.open(["sh", "-c", f"cat | {shlex.join(command)}"], desk.project, {})
    (window.address,) = until(desk.live, "the session to register")
    return window


def transcript(desk):
    return "".join(path.read_text() for path in desk.home.glob(".claude/projects/*/*.jsonl"))


class EveryVersion(Scenarios):
    def test_a_streaming_headless_session_wakes_again_and_again(self, desk):
        window = start_streaming(desk)
        desk.acknowledged(id := desk.send(window, AWKWARD))
        assert AWKWARD in envelope_in(desk.hears(id), id)
        assert catch_up(desk, window) == [id]

    def test_a_run_of_one_prompt_gets_its_mail_and_ends(self, desk):
        script = desk.model.when("one-prompt", Say(after=(go_on := threading.Event())))
        window = run_once(desk, desk.driver.headless_command("one-prompt"))
        (window.address,) = until(desk.live, "the session to register")
        until(lambda: script.started, "the prompt to reach the model")
        id = desk.send(window, "Before you go.")
        if not isinstance(desk.driver, OldClaude):
            until(lambda: id in transcript(desk), "Claude Code to queue it")
        go_on.set()
        window.shows("ended with 0")
        assert ids_in(desk.hears(id)) == [id]
        desk.acknowledged(id)
        desk.becomes(window, "offline")

    def test_the_session_wakes_after_an_interrupted_turn(self, desk):
        window = desk.start()
        desk.prompt(window, Say(after=threading.Event()))
        desk.becomes(window, "busy")
        window.press("Escape")
        desk.becomes(window, "idle")
        desk.acknowledged(desk.send(window, "Are you there?"))

    def test_a_tool_call_that_outlasts_the_adapters_timeout_brings_one_injection(self, desk):
        """The other adapters hand nothing over during a call."""
        window = desk.start()
        with running_command(desk, window):
            id = desk.send(window, "while you work")
            time.sleep(InboxSocket.timeout + 3 * HOLD_SECONDS)
            assert desk.state(id) == "queued"
        assert catch_up(desk, window) == [id]

    def test_the_adapter_ends_with_a_killed_harness(self, desk):
        window = desk.start()
        assert running(desk, "listen")
        psutil.Process(window.pid).kill()
        until(lambda: not running(desk, "listen"), "the adapters to end")
        desk.becomes(window, "offline")


class TestClaude(EveryVersion):
    driver = Claude

    def test_the_skill_and_the_tools_are_there_and_only_accepting_a_contact_asks(self, desk):
        window = desk.start()
        assert window.address in desk.call(window, "whoami")
        assert "transit:transit" in desk.model.requests[-1].text
        desk.becomes(window, "idle")
        desk.prompt(window, desk.driver.tool("accept_contact_request", request_id="none"))
        window.shows("Do you want to proceed?")

    def test_mail_that_waits_at_the_start_is_shown_with_the_tools_to_answer_it(self, desk, peer):
        answer_waiting_mail(desk, peer)

    def test_a_queued_message_is_not_acknowledged_and_survives_a_daemon_restart_once(self, desk):
        window = desk.start()
        with running_command(desk, window):
            id = desk.send(window, "only queued")
            until(lambda: id in transcript(desk), "Claude Code to queue it")
            with stopped(desk.node):
                pass
            later = desk.send(window, "after the restart")
            until(lambda: later in transcript(desk), "Claude Code to queue the next")
            assert desk.state(id) == "queued"
        assert catch_up(desk, window) == [id, later]

    def test_a_question_is_blocked(self, desk):
        window = desk.start()
        options = [{"label": port, "description": port} for port in ("80", "8080")]
        question = {"question": "Which port?", "header": "Port", "options": options, "multiSelect": False}
        desk.prompt(window, Call("AskUserQuestion", {"questions": [question]}))
        assert desk.needs(window, "blocked").startswith("input needed")

    def test_a_quiet_message_outlasts_a_clear(self, desk):
        window = desk.start()
        desk.prompt(window, Say("The old conversation."))
        window.shows("The old conversation.")
        id = desk.send(window, "for whichever comes next", wake=False)
        window.submit("/clear")
        until(lambda: "The old conversation." not in window.screen(), "an empty conversation")
        time.sleep(HOLD_SECONDS)
        desk.prompt(window, Say())
        assert ids_in(desk.model.requests[-1]) == [id]
        desk.acknowledged(id)

    def test_a_steady_stream_outruns_no_limit(self, desk):
        window, ids = desk.start(), []
        for number in range(36):
            ids.append(desk.send(window, f"one at a time {number}"))
            desk.hears(ids[-1])
        assert catch_up(desk, window) == ids

    def test_a_fork_alongside_gets_its_own_address(self, desk):
        window = desk.start(TRANSIT_AGENT_NAME=unique("original"))
        desk.acknowledged(earlier := desk.send(window, "before the fork"))
        desk.becomes(window, "idle")
        fork = desk.start([*desk.driver.resume_command(), "--fork-session"])
        assert desk.live().keys() == {window.address, fork.address}
        mine = desk.send(fork, "for the fork")
        assert catch_up(desk, fork) == [earlier, mine]
        assert catch_up(desk, window) == [earlier]

    def test_a_session_opened_in_a_second_window_leaves_the_first_its_address(self, desk):
        window = desk.start()
        desk.acknowledged(desk.send(window, "before the second window"))
        desk.becomes(window, "idle")
        (session,) = desk.home.glob(".claude/projects/*/*.jsonl")
        second = desk.start([*desk.driver.command(), "--resume", session.stem])
        assert desk.live().keys() == {window.address, second.address}
        assert window.address in desk.call(window, "whoami")

    def test_branching_and_resuming_in_one_window_follow_the_conversation(self, desk):
        window = desk.start()
        desk.acknowledged(earlier := desk.send(window, "before the branch"))
        desk.becomes(window, "idle")
        (original,) = desk.home.glob(".claude/projects/*/*.jsonl")
        window.submit("/branch")
        desk.becomes(window, "offline")
        until(desk.live, "the branch to register")
        waiting = desk.send(window, "for the original")
        window.submit(f"/resume {original.stem}")
        assert catch_up(desk, window) == [earlier, waiting]
        assert desk.live().keys() == {window.address}

    def test_a_session_resumed_after_a_clear_keeps_the_address(self, desk):
        window = desk.start()
        desk.prompt(window, Say("Said before."))
        window.shows("Said before.")
        window.submit("/clear")
        until(lambda: "Said before." not in window.screen(), "an empty conversation")
        desk.acknowledged(desk.send(window, "after the clear"))
        desk.becomes(window, "idle")
        window.kill()
        desk.becomes(window, "offline")
        assert desk.start(desk.driver.resume_command()).address == window.address

    def test_a_session_that_bypasses_permissions_is_not_asked_about_each_message(self, desk):
        window = desk.terminal.open(
            ["claude", "--dangerously-skip-permissions", "--settings", '{"skipDangerousModePermissionPrompt":true}'],
            desk.project,
            {"IS_SANDBOX": "1"},
        )
        window.shows("bypass permissions on")
        (window.address,) = until(desk.live, "the session to register")
        desk.acknowledged(desk.send(window, "No dialog, please."))


class TestOldClaude(EveryVersion):
    driver = OldClaude


class TestMonitorAlone:
    """The same Claude Code, with nothing but the monitor to deliver through."""

    driver = Claude

    def start(self, desk):
        plugin = desk.home / ".claude/skills/transit-mesh"
        (plugin / "hooks/hooks.json").unlink()
        (monitor,) = json.loads((file := plugin / "monitors/monitors.json").read_text())
        file.write_text(
            json.dumps([monitor | {"command": f"unset CLAUDE_CODE_MESSAGING_SOCKET; {monitor['command']}"}])
        )
        return desk.start()

    def test_what_does_not_fit_is_flagged_before_claude_code_can_cut_it(self, desk):
        window = self.start(desk)
        for body in ("check the logs, " * 200 + "do not deploy", "🚀 <&> " * 300, "<a line & more>\n" * 240):
            desk.acknowledged(id := desk.send(window, body))
            (event,) = (text for text in re.findall("<event>(.*?)</event>", desk.hears(id).text, re.S) if id in text)
            assert 'truncated="1"' in event and "(truncated)" not in event
            assert event.endswith(f'reply_to="{id}"/&gt;\n&lt;/transit&gt;')

    def test_a_backlog_is_one_event_each_and_none_is_suppressed(self, desk):
        window = self.start(desk)
        with stopped(desk.node):
            ids = [desk.send(window, f"item {number}") for number in range(16)]
        events = re.findall("<event>(.*?)</event>", desk.hears(ids[-1]).text, re.S)
        assert [re.findall(r' id="(\w+)"', event) for event in events] == [[id] for id in ids]
