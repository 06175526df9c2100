"""Which threads are agents, given what the Codex process shows."""

import json
import os
import sqlite3
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from websockets.sync.server import unix_serve

from adapters.harnesses.codex.adapter import CodexAdapter
from adapters.harnesses.codex.rollout import Rollout
from adapters.harnesses.relaying.relay import mark_of
from tests.adapters.harnesses.relaying.stand_ins import append, delivery, running_daemon
from tests.support.basics import until, uuid7


@dataclass(eq=False)
class Window:
    name: str = ""
    resumes: bool = False
    closed: bool = False

    def is_open(self):
        return not self.closed


class Codex:
    is_server, pid, started = True, os.getpid(), time.time()

    def __init__(self, daemon):
        self.daemon, self.home, self.windows, self.loaded = daemon, daemon.folder.root / "codex", [], {}
        self.program = str(program := daemon.folder.root / "program")
        program.write_text('#!/bin/sh\nprintf "%s\\0" "$@" >> "$CODEX_HOME/calls"\n')
        program.chmod(0o755)
        self.adapter = CodexAdapter(daemon.folder, self)
        self.frames = []

    def loaded_threads(self):
        return self.loaded

    def windows_in(self, folder, home):
        return [window for window in self.windows if window.is_open()]

    def load(self, window=None, id=None, **meta):
        time.sleep(0.002)  # ids tell the time in milliseconds
        self.loaded[id := id or uuid7()] = self.home
        self.windows += [window] if window else []
        self.write(id, "session_meta", cwd=os.getcwd(), **meta)  # noqa: PTH109
        return id

    def write(self, id, kind, **payload):
        row = {"timestamp": "2999-01-01T00:00:00.000Z", "type": kind, "payload": payload}
        append(self.home / f"sessions/2026/01/01/rollout-0-{id}.jsonl", row)

    def turn(self):
        self.adapter.survey(self.loaded)
        self.adapter.step()

    def says(self, kind, id, **fields):
        def look():
            self.turn()
            while not self.daemon.frames.empty():
                self.frames.append(self.daemon.frames.get())
            wanted = (fields | {"t": kind, "session_id": id}).items()
            return next((frame for frame in self.frames if wanted <= frame.items()), None)

        self.frames.remove(frame := until(look, f"{kind} for {id}"))
        return frame

    def joined(self, window=None, **options):
        """A new thread's id, with the name and the `replaces` that it registers with."""
        frame = self.says("register", id := self.load(window, **options))
        self.says("status", id)
        return id, frame.get("name"), frame.get("replaces")


@pytest.fixture
def codex():
    with running_daemon() as daemon:
        yield (codex := Codex(daemon))
        codex.adapter.survey({})


def test_each_thread_takes_the_name_of_the_one_window_that_has_no_thread(codex):
    assert codex.joined(Window("first"))[1:] == ("first", None)
    assert codex.joined(Window("second"))[1:] == ("second", None)


def test_where_two_windows_could_be_meant_neither_gives_its_name(codex):
    codex.windows += [Window("first"), Window("second")]
    assert codex.joined()[1:] == (None, None)


def test_a_new_conversation_in_the_only_window_keeps_the_address(codex):
    earlier, *_ = codex.joined(Window())
    assert codex.joined()[2] == earlier


@pytest.mark.parametrize(("trigger", "keeps_the_address"), [("queue", True), ("user", False)])
def test_only_a_prompts_turn_shows_that_the_window_has_not_moved_on(codex, trigger, keeps_the_address):
    earlier, *_ = codex.joined(Window())
    codex.write(earlier, "event_msg", type="task_started", turn_attribution={"turn_trigger": trigger})
    codex.says("status", earlier, status="busy")
    assert (codex.joined()[2] == earlier) == keeps_the_address


def test_a_new_conversation_beside_another_window_takes_nobodys_address(codex):
    codex.joined(Window())
    codex.joined(Window())
    assert codex.joined()[2] is None


@pytest.mark.parametrize("how", [{"forked_from_id": "x"}, {"id": uuid7()}], ids=["fork", "resume"])
def test_a_fork_or_a_resume_in_the_window_is_another_agent(codex, how):
    earlier, *_ = codex.joined(Window())
    assert codex.joined(**how)[2] is None
    codex.says("unregister", earlier)


def test_a_second_adapter_leaves_a_fork_to_the_one_that_knows_the_window(codex):
    earlier, *_ = codex.joined(Window())
    fork = codex.load(forked_from_id=earlier)
    (second := CodexAdapter(codex.daemon.folder, codex)).survey(codex.loaded)
    codex.says("register", fork)
    codex.says("unregister", earlier)
    second.survey({})


def test_a_thread_that_was_left_returns_for_a_prompt_but_not_for_a_late_message(codex):
    earlier, *_ = codex.joined(Window())
    later, *_ = codex.joined()
    codex.write(earlier, "event_msg", type="task_started", turn_attribution={"turn_trigger": "queue"})
    for _ in range(2):
        codex.daemon.tell(later, t="ping")
        codex.says("pong", later)
    assert not [frame for frame in codex.frames if frame["t"] == "register"]
    codex.write(earlier, "event_msg", type="task_started", turn_attribution={"turn_trigger": "user"})
    codex.says("register", earlier)


def test_a_subagent_is_no_agent(codex):
    subagent = codex.load(source={"subagent": {"thread_spawn": {}}})
    codex.joined(Window())
    assert subagent not in codex.daemon.sessions


def test_a_thread_rests_when_its_window_closes_and_returns_when_one_resumes(codex):
    id, *_ = codex.joined(window := Window())
    window.closed = True
    codex.says("unregister", id)
    codex.windows.append(Window(resumes=True))
    codex.says("register", id)


def test_a_thread_unloaded_while_the_daemon_is_away_is_ended_when_it_is_back(codex):
    id, *_ = codex.joined()
    codex.daemon.stop()
    codex.turn()
    codex.loaded.clear()
    codex.turn()
    codex.daemon.start()
    codex.says("unregister", id)


@pytest.mark.processes
def test_messages_during_a_turn_go_into_the_queue_together_once_it_ends(codex):
    id, *_ = codex.joined()
    codex.write(id, "event_msg", type="task_started")
    codex.says("status", id, status="busy")
    codex.daemon.deliver(id, delivery(1), delivery(2))
    codex.daemon.tell(id, t="ping")
    codex.says("pong", id)
    assert not (codex.home / "calls").exists()
    codex.write(id, "event_msg", type="task_complete")
    codex.says("status", id, status="idle")
    text = f"{delivery(1).envelope}\n\n{delivery(2).envelope}"
    assert (codex.home / "calls").read_text().split("\0") == ["queue", "--thread", id, "--message", text, ""]
    codex.write(id, "response_item", type="message", role="user", content=[{"text": text}])
    codex.says("deliver_ack", id, persisted=True)


@pytest.mark.parametrize("ending", ["unloaded", "window closed", "forked"])
@pytest.mark.processes
def test_what_was_shown_just_before_a_thread_is_left_is_acknowledged(codex, ending):
    id, *_ = codex.joined(window := Window())
    codex.daemon.deliver(id, delivery(1))
    until(lambda: codex.turn() or (codex.home / "calls").exists(), "the message to be queued")
    codex.write(id, "response_item", type="message", role="user", content=[{"text": delivery(1).envelope}])
    if ending == "unloaded":
        codex.loaded.clear()
    elif ending == "forked":
        codex.load(forked_from_id=id)
    else:
        window.closed = True
    codex.says("unregister", id)
    assert "deliver_ack" in [frame["t"] for frame in codex.frames]


def test_a_message_just_after_a_new_conversation_does_not_go_to_the_old_one(codex):
    earlier, *_ = codex.joined(Window())
    codex.load()
    codex.daemon.deliver(earlier, delivery(1))
    codex.adapter.step()
    assert not (codex.home / "calls").exists()


def put_in_queue(codex, id, waiting):
    item = json.dumps({"UserInput": {"content": [{"type": "text", "text": waiting.envelope}]}})
    with closing(sqlite3.connect(codex.home / "queue_1.sqlite")) as queue, queue:
        queue.execute("CREATE TABLE queued_items (thread_id, payload_json)")
        queue.execute("INSERT INTO queued_items VALUES (?, ?)", [id, item])


def test_an_item_in_the_durable_queue_is_waiting_but_not_held(codex):
    put_in_queue(codex, id := codex.load(), delivery(1))
    (rollout := Rollout(codex.home, id, codex.started)).read_queue()
    rollout.catch_up()
    assert rollout.queues(mark_of(delivery(1))) and not rollout.held


@pytest.fixture
def control(codex):
    """The shared server's control socket."""
    state = SimpleNamespace(flags=[], injected=[], methods=[])

    def answer(connection):
        for request in map(json.loads, connection):
            state.methods.append(request["method"])
            state.injected += request["params"].get("items", [])
            connection.send(json.dumps({"method": "thread/status/changed", "params": {}}))
            thread = {"status": {"type": "active", "activeFlags": state.flags}}
            connection.send(json.dumps({"id": request["id"], "result": {"thread": thread}}))

    (folder := codex.home / "app-server-control").mkdir(parents=True)
    with unix_serve(answer, str(folder / "app-server-control.sock")) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield state
        codex.adapter.survey({})


@pytest.mark.parametrize("is_from_before", [True, False])
def test_a_paused_queue_is_started_only_if_the_interrupt_was_before_this_window(codex, control, is_from_before):
    id = codex.load(Window(resumes=True))
    if is_from_before:
        codex.write(id, "event_msg", type="turn_aborted")
    codex.says("register", id)
    codex.write(id, "event_msg", type="turn_aborted")
    put_in_queue(codex, id, delivery(1))
    codex.daemon.deliver(id, delivery(1))
    codex.daemon.tell(id, t="ping")
    codex.says("pong", id)
    assert ("thread/queue/start" in control.methods) == is_from_before


def test_a_dialog_is_blocked_and_a_turn_with_an_error_failed(codex, control):
    id, *_ = codex.joined(Window())
    control.flags = ["waitingOnApproval"]
    codex.write(id, "event_msg", type="task_started")
    codex.write(id, "response_item", type="function_call", name="exec_command", arguments="rm -r")
    codex.says("status", id, status="busy", attention="blocked", detail="approval: exec_command")
    error = {"message": "sk-secret", "codex_error_info": "usage_limit_exceeded"}
    codex.write(id, "event_msg", type="task_complete", error=error)
    codex.says("status", id, status="idle", attention="failed", detail="usage_limit_exceeded")
    control.flags = []
    codex.write(id, "event_msg", type="task_started")
    assert "attention" not in codex.says("status", id, status="busy")


def test_a_quiet_message_is_added_once_between_turns_and_acknowledged_on_the_rollouts_word(codex, control):
    id, *_ = codex.joined(Window())
    codex.write(id, "event_msg", type="task_started")
    codex.daemon.deliver(id, quiet := delivery(1, wake=False))
    codex.daemon.tell(id, t="ping")
    codex.says("pong", id)
    assert control.injected == []
    codex.write(id, "event_msg", type="task_complete")
    until(lambda: codex.turn() or control.injected, "the message")
    codex.turn()
    [item] = control.injected
    assert item["content"][0]["text"] == quiet.envelope
    codex.write(id, "response_item", **item)
    codex.says("deliver_ack", id)
    assert not (codex.home / "calls").exists()


def test_without_the_shared_server_what_arrives_together_shares_a_turn(codex):
    codex.is_server = False
    id = codex.load(Window())
    assert "quiet" not in codex.says("register", id)["features"]
    for each in (deliveries := [delivery(1), delivery(2)]):
        codex.daemon.deliver(id, each)
        codex.turn()
    until(lambda: codex.turn() or (codex.home / "calls").exists(), "the command")
    assert "\n\n".join(each.envelope for each in deliveries) in (codex.home / "calls").read_text()


def test_the_patches_of_a_thread_and_its_subagent_count_if_they_are_fresh_and_succeeded(codex):
    def patch(id, path, status="completed", age_seconds=0, thread_id=None, **change):
        item = {"type": "FileChange", "status": status, "changes": {path: change}}
        moment = int((time.time() - age_seconds) * 1000)
        codex.write(id, "event_msg", item=item, thread_id=thread_id or id, completed_at_ms=moment)

    id, *_ = codex.joined(Window())
    patch(id, "/failed", status="failed")
    patch(id, "/before-the-resume", age_seconds=600)
    patch(id, "/before-the-fork", thread_id=uuid7())
    patch(id, "/old", move_path="/new")
    assert codex.says("edited", id)["paths"] == ["/old", "/new"]
    patch(codex.load(source={"subagent": {"thread_spawn": {"parent_thread_id": id}}}), "/delegated")
    assert codex.says("edited", id)["paths"] == ["/delegated"]
