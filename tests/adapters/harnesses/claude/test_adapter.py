"""The real commands, with this process standing in for `claude`."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from adapters.harnesses.claude.notes import Notes
from tests.adapters.harnesses.relaying.stand_ins import append, delivery, running_daemon
from tests.support.basics import TIMEOUT, until

pytestmark = pytest.mark.processes

ADAPTER = [Path(sys.executable).with_name("transit"), "adapter"]
ONE, TWO = delivery(1, "first\n  indented"), delivery(2)


class Claude:
    def __init__(self, daemon):
        self.root, self.children = daemon.folder.root, []
        self.env = {
            "HOME": str(self.root),
            "TRANSIT_DATA_DIR": str(self.root),
            "CLAUDE_PID": str(os.getpid()),
            "CLAUDE_CODE_SESSION_ID": "s1",
        }

    def hook(self, name, id="s1", **fields):
        event = {"hook_event_name": name, "session_id": id, "transcript_path": str(self.transcript(id)), "cwd": "/work"}
        command = [*ADAPTER, "hook", "--harness", "claude"]
        done = subprocess.run(command, input=json.dumps(event | fields).encode(), env=self.env, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout and json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"]

    def listen(self, *options, **env):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [*ADAPTER, "listen", "--harness", "claude", *options]
        self.children.append(child := subprocess.Popen(command, env=self.env | env, text=True, **pipes))
        return child

    def displays(self, **window):
        (path := self.root / f".claude/sessions/{os.getpid()}.json").parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_text(json.dumps(window))
        path.with_suffix(".new").replace(path)

    def transcript(self, id):
        return self.root / f".claude/projects/work/{id}.jsonl"

    def shows(self, text, id="s1"):
        append(self.transcript(id), {"type": "user", "message": {"content": text}})


@pytest.fixture
def daemon():
    with running_daemon() as running:
        yield running


@pytest.fixture
def claude(daemon):
    yield (claude := Claude(daemon))
    for child in claude.children:
        child.kill()
        child.communicate()


def test_it_injects_through_the_inbox_socket_and_acknowledges_on_the_transcripts_word(daemon, claude):
    with socket.create_server(path := str(claude.root / f"{os.getpid()}.sock"), family=socket.AF_UNIX) as inbox:
        inbox.settimeout(TIMEOUT)
        claude.listen(CLAUDE_CODE_MESSAGING_SOCKET=path, CLAUDE_CODE_MESSAGING_TOKEN="t", TRANSIT_AGENT_NAME="bob")
        assert daemon.next("register", harness="claude", name="bob")["pid"] == os.getpid()
        daemon.deliver("s1", ONE)
        with inbox.accept()[0] as connection, connection.makefile() as lines:
            auth, message = map(json.loads, lines)
    assert (auth["token"], message["message"]["content"]) == ("t", ONE.envelope)
    claude.shows(ONE.envelope)
    assert daemon.next("deliver_ack", id=ONE.id)["persisted"] is True


def test_an_inbox_socket_inherited_from_another_session_is_not_used(daemon, claude):
    monitor = claude.listen(CLAUDE_CODE_MESSAGING_SOCKET=str(claude.root / f"{os.getppid()}.sock"))
    daemon.next("register")
    daemon.deliver("s1", TWO)
    assert f'id="{TWO.id}"' in monitor.stdout.readline()


@pytest.mark.parametrize("ending", ["terminated", "another session is resumed"])
def test_what_was_shown_just_before_the_end_is_acknowledged(daemon, claude, ending):
    claude.hook("SessionStart", source="startup")
    monitor = claude.listen()
    daemon.next("register")
    daemon.deliver("s1", TWO)
    assert TWO.id in monitor.stdout.readline()
    monitor.send_signal(signal.SIGSTOP)
    claude.shows(TWO.envelope)
    if ending == "terminated":
        monitor.terminate()
    else:
        claude.hook("SessionStart", "other", source="resume")
    monitor.send_signal(signal.SIGCONT)
    daemon.next("deliver_ack", id=TWO.id, session_id="s1")


def test_an_adapter_that_is_terminated_ends_though_its_message_is_never_shown(daemon, claude):
    monitor = claude.listen()
    daemon.next("register")
    daemon.deliver("s1", TWO)
    assert TWO.id in monitor.stdout.readline()
    monitor.terminate()
    assert monitor.wait(TIMEOUT) == 0
    assert "deliver_ack" not in [frame["t"] for frame in daemon.frames.queue]


def test_it_follows_the_turns_a_clear_and_a_resume(daemon, claude):
    claude.hook("SessionStart", source="startup")
    claude.listen()
    daemon.next("register", session_id="s1", cwd="/work")
    claude.hook("UserPromptSubmit", prompt="go")
    daemon.next("status", status="busy")
    claude.hook("Stop")
    daemon.next("status", status="idle")
    claude.hook("SessionStart", "s2", source="clear")
    assert daemon.next("register", session_id="s2")["replaces"] == "s1"
    daemon.next("status", session_id="s2")
    claude.hook("SessionStart", "other", source="resume")
    frames = []  # they come on two connections, in either order
    while not {"unregister", "register"} <= {frame["t"] for frame in frames}:
        frames.append(daemon.frames.get(timeout=TIMEOUT))
    assert {"t": "unregister", "capability": "key", "session_id": "s2"} in frames
    assert [frame.get("replaces") for frame in frames if frame["t"] == "register"] == [None]


def test_clears_while_the_daemon_is_away_replace_the_session_that_it_knows(daemon, claude):
    claude.hook("SessionStart", source="startup")
    claude.hook("SessionStart", "s2", source="clear")
    claude.listen()
    daemon.next("status", session_id="s2")
    daemon.stop()
    claude.hook("SessionStart", "s3", source="clear")
    claude.hook("SessionStart", "s4", source="clear")
    daemon.start()
    assert daemon.next("register", session_id="s4")["replaces"] == "s2"


def test_a_rewake_hook_carries_one_message_and_the_next_hook_does_not_repeat_it(daemon, claude):
    first = claude.listen("--role", "rewake")
    daemon.next("register")
    daemon.deliver("s1", ONE)
    assert first.wait(TIMEOUT) == 2 and ONE.envelope in first.stderr.read()
    second = claude.listen("--role", "rewake")
    daemon.next("register")
    daemon.deliver("s1", ONE, TWO)
    daemon.tell("s1", t="ping")
    daemon.next("pong")
    claude.shows(ONE.envelope)
    assert second.wait(TIMEOUT) == 2
    assert TWO.envelope in (said := second.stderr.read()) and ONE.id not in said


def test_a_rewake_hook_registers_a_run_of_one_prompt_without_holding_it_up(daemon, claude):
    for event in ("SessionStart", "Stop"):
        hook = claude.listen("--role", "rewake", CLAUDE_CODE_ENTRYPOINT="sdk-cli")
        hook.stdin.write(json.dumps({"hook_event_name": event}))
        hook.stdin.close()
        hook.stdin = None
        assert hook.wait(TIMEOUT) == 0
        daemon.next("register")


def test_a_session_that_another_process_has_open_registers_apart_from_it(daemon, claude):
    Notes(daemon.folder, os.getppid()).record_handover("s1", [])
    claude.listen()
    assert daemon.next("register")["session_id"] == f"s1+{os.getpid()}"


def test_a_hook_gives_way_to_the_monitor(daemon, claude):
    hook = claude.listen("--role", "rewake")
    daemon.next("register")
    claude.listen()
    assert hook.wait(TIMEOUT) == 0
    daemon.next("register")


def test_it_reports_a_dialog_with_its_tool_and_a_failed_turn_with_its_kind(daemon, claude):
    def call(answer, id, name):
        return {"message": {"id": answer, "content": [{"type": "tool_use", "id": id, "name": name, "input": "key"}]}}

    result = {"message": {"content": [{"type": "tool_result", "tool_use_id": "b"}]}}
    append(claude.transcript("s1"), call("m1", "a", "Edit"), call("m2", "b", "Read"), call("m2", "c", "Bash"), result)
    claude.hook("SessionStart", source="startup")
    claude.displays(status="waiting", waitingFor="permission prompt")
    claude.listen()
    daemon.next("register", status="busy", attention="blocked", detail="permission prompt: Bash")
    claude.displays(status="idle")
    assert "attention" not in daemon.next("status", status="idle")
    claude.hook("StopFailure", error="rate_limit", error_details="sk-secret")
    daemon.next("status", status="idle", attention="failed", detail="rate_limit")
    claude.displays(status="busy")
    assert "attention" not in daemon.next("status", status="busy")


def test_quiet_messages_go_once_with_the_next_prompts_of_their_own_session(daemon, claude):
    def offered(each):
        until(lambda: each.id in notes.read("quiet").get("text", ""), "the offer")

    notes = Notes(daemon.folder, os.getpid())
    long, longer = (delivery(number, "🚀" * 3000, wake=False) for number in (3, 4))
    claude.hook("SessionStart", source="startup")
    monitor = claude.listen()
    assert "quiet" in daemon.next("register")["features"]
    daemon.deliver("s1", long, longer)
    offered(long)
    assert not claude.hook("Stop") and not notes.take_quiet("another session")
    for each in (long, longer):  # Both together are more than a hook may add.
        offered(each)
        context = claude.hook("UserPromptSubmit", prompt="go")
        assert context.endswith(each.envelope) and context.count("<transit ") == 1
        assert not claude.hook("UserPromptSubmit", prompt="again")
        attachment = {"type": "hook_additional_context", "content": [context]}
        append(claude.transcript("s1"), {"type": "attachment", "attachment": attachment})
        daemon.next("deliver_ack", id=each.id)
    daemon.deliver("s1", TWO)
    assert TWO.id in monitor.stdout.readline()
