"""The daemon's real link in this process, on loopback, with the test as a hub that says odd things."""

import asyncio
import contextlib
import json
import os
import queue
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from mesh.client.config import load_config
from mesh.client.enrolment import Enrolment
from mesh.client.folder import DataFolder
from mesh.daemon.app import Daemon
from mesh.daemon.sessions.processes import KnownHarnesses
from mesh.daemon.spool.database import Spool
from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import wire
from mesh.protocol.tools import TOOLS
from tests.support.basics import TIMEOUT, until
from tests.support.strategies import AWKWARD_JSON, holding, json_texts

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 200))
GREETING = {"t": "hello_ok", "host_id": "host_1", "org": "default"}
FIELDS = [(tag, field) for tag, kind in wire.DOWN._types.items() for field in kind.__struct_encode_fields__]


class Stage:
    """Runs a daemon on a thread of its own. `socket` is the hub's end of its latest connection."""

    def __init__(self, folder, server, sockets):
        self._sockets, self._started = sockets, queue.SimpleQueue()
        enrolment = Enrolment(f"http://127.0.0.1:{server.socket.getsockname()[1]}", "alpha")
        self._thread = threading.Thread(target=asyncio.run, args=[self._live(folder, enrolment)])
        self._thread.start()
        self._started.get(timeout=TIMEOUT)

    async def _live(self, folder, enrolment):
        config = load_config(folder) | {"send_rate": 0, "loop_limit": 0}
        self.daemon = Daemon(folder, Spool(folder.spool), enrolment, config, None, KnownHarnesses([]))
        self._loop, self._task = asyncio.get_running_loop(), asyncio.current_task()
        self._started.put(None)
        with contextlib.suppress(asyncio.CancelledError):
            await self.daemon.hub_link.run(self.daemon)

    def close(self):
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()

    def start(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def accept(self, greeting=None):
        """Answers the next connection's hello, and gives that."""
        self.socket = self._sockets.get(timeout=TIMEOUT)
        hello = self.expect("hello")
        self.socket.send(greeting or json.dumps(GREETING))
        return hello

    def expect(self, kind):
        while (frame := json.loads(self.socket.recv(TIMEOUT)))["t"] != kind:
            pass
        return frame

    def ping(self):
        self.socket.send('{"t": "ping"}')
        self.expect("pong")

    def call(self):
        """Gives a call that is under way, and its rid."""
        call = self.start(self.daemon.hub_link.call("ann", "ag_1", "check_inbox", {}))
        return call, self.expect("rpc")["rid"]


@pytest.fixture
def stage(tmp_path):
    sockets, over = queue.SimpleQueue(), threading.Event()
    with serve(lambda socket: sockets.put(socket) or over.wait(), "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with contextlib.closing(Stage(DataFolder(tmp_path), server, sockets)) as stage:
            yield stage
        over.set()


@pytest.mark.parametrize("ts", ["yesterday", "0001-01-01T00:00:00", "\0"])
def test_a_greeting_with_a_bad_time_opens_a_link_that_works(stage, ts):
    stage.accept(json.dumps(GREETING | {"ts": ts}))
    stage.ping()
    assert stage.daemon.hub_link.connected and stage.daemon.hub_link.clock_skew_seconds is None


def test_a_greeting_that_cannot_be_read_is_reported_and_the_daemon_tries_again(stage):
    stage.accept(holding(GREETING, "ts", b"NaN"))
    until(lambda: "greeting cannot be read" in (stage.daemon.hub_link.error or ""), "the report")
    stage.accept()
    stage.ping()


def test_a_failure_inside_the_daemon_is_logged_and_costs_one_link(stage, monkeypatch, caplog):
    with monkeypatch.context() as patch, pytest.raises(ConnectionClosed):
        patch.setattr(stage.daemon.outbox, "take", lambda: 1 / 0)
        stage.accept()
        stage.expect("nothing")
    stage.accept()
    stage.ping()
    assert "ZeroDivisionError" in caplog.text and "out of reach" not in caplog.text


def test_a_call_ends_whatever_its_answer_holds(stage):
    stage.accept()
    stage.ping()
    for value in [*AWKWARD_JSON.values(), b'{"code": 5, "self": 1, "message": null}']:
        for field in ("result", "error"):
            call, rid = stage.call()
            stage.socket.send(holding({"t": "rpc_result", "rid": rid}, field, value))
            assert isinstance(call.exception(TIMEOUT / 2), TransitError | None)


def test_any_value_in_any_field_of_a_frame_leaves_the_link_working(stage, caplog):
    plausible = GREETING | {"id": "tx_1", "rid": 1, "agent": "ann", "envelope": "hi", "code": "no"}
    plausible |= {"send_rate": 0, "loop_limit": 0}
    stage.accept()

    @settings(max_examples=EXAMPLES)
    @given(st.sampled_from(FIELDS), json_texts)
    def tell(place, value):
        stage.socket.send(holding(plausible | {"t": place[0]}, place[1], value))
        stage.ping()

    tell()
    assert "Traceback" not in caplog.text


def test_a_link_that_brings_only_the_websockets_own_pings_is_given_up(stage, monkeypatch):
    monkeypatch.setattr(limits, "SILENCE_SECONDS", 0.3)
    stage.accept()
    with pytest.raises(ConnectionClosed):
        until(lambda: not stage.socket.ping(), "the daemon to hang up")


def test_status_says_when_a_link_is_up_and_the_spool_gets_no_answer(stage, monkeypatch):
    monkeypatch.setattr(limits, "STALL_SECONDS", 1)
    stage.accept()
    stage.ping()
    arguments = TOOLS["send_message"].read_arguments({"to": "bob@beta", "message": "hi"})
    stage.start(stage.daemon.sender.send(None, arguments))
    id = stage.expect("send")["id"]
    until(lambda: stage.daemon.status()["link_stalled_seconds"], "the stall")
    assert stage.daemon.status()["connected"] and "no progress" in stage.daemon.status()["link_error"]
    stage.socket.send(json.dumps({"t": "send_ack", "id": id}))
    until(lambda: not stage.daemon.status()["link_error"], "the stall to end")


def test_only_a_daemon_whose_link_was_taken_yields(stage):
    hellos = [stage.accept()]
    for code in (wire.CLOSE_SILENT, wire.CLOSE_REPLACED, wire.CLOSE_RETRY):
        stage.socket.close(code)
        hellos.append(stage.accept())
    assert [hello.get("yielding", False) for hello in hellos] == [False, False, True, False]
