"""The hook and the adapter in this process, which stands in for Qwen Code."""

import json
import os
import socket
import threading
from datetime import UTC, datetime

import psutil
import pytest

from adapters.harnesses.qwen.activity import Activity
from adapters.harnesses.qwen.adapter import InboxSocket, QwenAdapter
from adapters.harnesses.qwen.hook import note_hook_event
from adapters.harnesses.qwen.notes import SOCKET_VARIABLE, Notes
from adapters.harnesses.qwen.transcript import Transcript
from adapters.harnesses.relaying.process import HarnessProcess
from tests.adapters.harnesses.relaying.stand_ins import append, delivery, run_hook, running_daemon
from tests.support.basics import TIMEOUT, until


def now():
    return datetime.now(UTC).isoformat(timespec="microseconds")


def notification(text):
    framed = f'<cross_session_message from="x">\n{text.replace("<", "&lt;")}\n</cross_session_message>'
    return {"type": "user", "subtype": "notification", "timestamp": now(), "message": {"parts": [{"text": framed}]}}


class Qwen:
    def __init__(self, daemon, inbox):
        self.folder = daemon.folder
        self.inbox = inbox
        self.notes = Notes(self.folder, os.getpid())
        self.ended = threading.Event()
        self.thread = None

    def chat(self, id="s1"):
        return self.folder.root / f"{id}.jsonl"

    def hook(self, name, id="s1", **fields):
        event = {"hook_event_name": name, "session_id": id, "transcript_path": str(self.chat(id)), "cwd": "/work"}
        return run_hook(note_hook_event, self.folder, event | {"timestamp": now()} | fields)

    def start(self):
        self.hook("SessionStart", source="startup")
        route = InboxSocket(self.inbox.getsockname())
        self.adapter = QwenAdapter(self.folder, HarnessProcess(psutil.Process()), self.notes, route, print)
        self.thread = threading.Thread(target=self.adapter.run, args=[self.ended])
        self.thread.start()

    def receive(self):
        with self.inbox.accept()[0] as connection, connection.makefile() as lines:
            auth, message = map(json.loads, lines)
        assert (auth["token"], auth["msgV"], message["msgV"]) == ("t", 1, 1) and message["msgId"]
        return message["message"]["content"]


@pytest.fixture
def daemon():
    with running_daemon() as running:
        yield running


@pytest.fixture
def qwen(daemon, monkeypatch):
    monkeypatch.setenv(SOCKET_VARIABLE, path := str(daemon.folder.root / f"{os.getpid()}.sock"))
    monkeypatch.setenv("QWEN_CODE_MESSAGING_TOKEN", "t")
    with socket.create_server(path, family=socket.AF_UNIX) as inbox:
        inbox.settimeout(TIMEOUT)
        yield (qwen := Qwen(daemon, inbox))
        qwen.ended.set()
        if qwen.thread:
            qwen.thread.join()
            qwen.adapter.link.close()


def test_a_message_is_flagged_injected_and_acknowledged_and_its_turn_is_busy(daemon, qwen):
    qwen.start()
    daemon.next("register", harness="qwen", session_id="s1", cwd="/work")
    daemon.deliver("s1", code := delivery(1, "a < b"))
    text = qwen.receive()
    assert 'truncated="1"' in text
    append(qwen.chat(), notification(text))
    daemon.next("status", status="busy")
    daemon.next("deliver_ack", id=code.id)
    qwen.hook("PostToolUse", tool_input={"file_path": "/work/a.txt"})
    daemon.next("edited", paths=["/work/a.txt"])
    qwen.hook("Notification", notification_type="idle_prompt")
    daemon.next("status", status="idle")


def test_a_clear_keeps_the_agent_though_a_late_hook_names_the_old_session(daemon, qwen):
    qwen.start()
    daemon.next("status", session_id="s1")
    qwen.hook("SessionStart", "s2", source="clear")
    qwen.hook("Notification", "s1", notification_type="idle_prompt")
    assert daemon.next("register", session_id="s2")["replaces"] == "s1"
    assert qwen.notes.session()["id"] == "s2"
    qwen.hook("SessionStart", "other", source="resume")
    assert "replaces" not in daemon.next("register", session_id="other")


def test_a_quiet_message_goes_with_a_users_prompt_and_not_with_a_tools_result(daemon, qwen):
    qwen.start()
    daemon.next("register")
    daemon.deliver("s1", quiet := delivery(1, "a > b", wake=False))
    until(lambda: qwen.notes.read("quiet"), "the offer")
    assert not qwen.hook("UserPromptSubmit", prompt="")
    context = qwen.hook("UserPromptSubmit", submitted_prompt="go")["hookSpecificOutput"]["additionalContext"]
    assert 'truncated="1"' in context
    shown = "<qwen:user-prompt-submit-context>\n" + context.replace("<", "&lt;").replace(">", "&gt;")
    append(qwen.chat(), {"type": "user", "message": {"parts": [{"text": "go"}, {"text": shown}]}})
    daemon.next("deliver_ack", id=quiet.id)


def test_a_session_that_saves_no_chat_gets_each_message_once(daemon, qwen):
    qwen.start()
    daemon.next("register")
    daemon.deliver("s1", first := delivery(1))
    assert qwen.receive() == first.envelope
    qwen.hook("Stop")
    daemon.deliver("s1", second := delivery(2))
    assert qwen.receive() == second.envelope


def test_a_run_without_its_own_inbox_socket_is_registered_by_the_hook_and_pulls(daemon, qwen, monkeypatch):
    monkeypatch.setenv(SOCKET_VARIABLE, f"/inherited/{os.getppid()}.sock")
    qwen.hook("UserPromptSubmit", prompt="go")
    daemon.next("register", session_id="s1", status="busy", features=["pulls"])


def test_only_qwens_own_frames_prove_anything(tmp_path):
    envelope = delivery(1).envelope
    typed = {"type": "user", "message": {"parts": [{"text": envelope.replace("<", "&lt;")}, None]}}
    result = notification(envelope) | {"type": "tool_result"}
    append(chat := tmp_path / "chat", typed, result, notification(envelope) | {"isSidechain": True})
    (transcript := Transcript()).catch_up(chat)
    assert not transcript.held


ASKED = {"notification_type": "permission_prompt", "message": "Qwen Code needs your permission to use web_fetch"}
EVENTS = {
    "asked": {"hook_event_name": "Notification"} | ASKED,
    "idle": {"hook_event_name": "Notification", "notification_type": "idle_prompt"},
    "failed": {"hook_event_name": "StopFailure", "error": "rate_limit", "error_details": "sk-secret"},
    "compacted": {"hook_event_name": "SessionStart", "source": "compact"},
    "subagent": {"hook_event_name": "UserPromptSubmit", "agent_id": "a1"},
    "prompt": {"hook_event_name": "UserPromptSubmit"},
    "tool": {"hook_event_name": "PreToolUse"},
}


@pytest.mark.parametrize(
    ("events", "busy", "attention"),
    [
        ("prompt compacted", True, ("", "")),
        ("prompt asked", True, ("blocked", "permission prompt: web_fetch")),
        ("prompt asked tool", True, ("", "")),
        ("prompt asked idle", False, ("", "")),
        ("prompt idle subagent tool", False, ("", "")),
        ("prompt failed idle", False, ("failed", "rate_limit")),
        ("prompt failed prompt", True, ("", "")),
    ],
)
@pytest.mark.parametrize("order", [list, reversed])
def test_the_activity_does_not_depend_on_which_hook_ends_first(events, busy, attention, order):
    activity = Activity({})
    for time, name in order(list(enumerate(events.split()))):
        activity.note_event(EVENTS[name] | {"timestamp": str(time)})
    assert (activity.busy, activity.attention) == (busy, attention)
