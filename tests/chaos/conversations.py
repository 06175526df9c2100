"""Sessions that outlive their processes, as resumed ones do. They speak the adapter protocol and call tools."""

import contextlib
import json
import os
import select
import signal
import socket
import threading
import time
import uuid

from tests.support.agents import HANDSHAKE, BareSession, Envelope, Refused, Session
from tests.support.basics import end

_ANSWER_SECONDS = 90
_BETWEEN_WAITS_SECONDS = 0.4


class Conversation:
    """Passes what it is shown to `agent`. While `refusal` has a code, its adapter refuses deliveries with that."""

    def __init__(self, agent):
        self.agent, self.folder = agent, f"/project/{agent.name}"
        self.refusal, self.refused = None, 0
        self._node, self._who = agent.node, {"session_id": str(uuid.uuid4()), "name": agent.name}
        self._awake, self._of_thread = threading.Event(), threading.local()
        self.start()

    @property
    def is_live(self):
        return self._session.process.returncode is None

    def start(self):
        self._session = self._new_session()
        self._awake.set()
        threading.Thread(target=self._keep_listening, args=[self._session], daemon=True).start()

    def kill(self):
        end(self._session.process)
        if adapter := self._session.adapter:
            with contextlib.suppress(OSError):
                adapter.shutdown(socket.SHUT_RDWR)
        self._awake.set()

    def suspend(self):
        """As Ctrl-Z does."""
        self._awake.clear()
        os.killpg(self._session.process.pid, signal.SIGSTOP)

    def resume(self):
        os.killpg(self._session.process.pid, signal.SIGCONT)
        self._awake.set()

    def call(self, tool, arguments):
        """Each thread keeps a connection to the daemon for as long as it answers."""
        self._awake.wait()
        kept = vars(self._of_thread).pop("kept", None)
        if not kept and not (connection := self._session.connect("transit.sock")):
            raise ConnectionRefusedError
        connection, lines = kept or (connection, connection.makefile("rb"))
        connection.settimeout(_ANSWER_SECONDS)
        connection.sendall(json.dumps({"t": "call", "rid": 1, "method": tool, "params": arguments}).encode() + b"\n")
        answer = json.loads(lines.readline())
        if "error" in answer:
            raise Refused(answer["error"])
        self._of_thread.kept = connection, lines
        return answer["result"]

    def _new_session(self):
        return BareSession(self._node)

    def _keep_listening(self, session):
        while session.process.returncode is None:
            with contextlib.suppress(OSError, ValueError):
                self._listen(session)
            time.sleep(0.2)

    def _listen(self, session):
        if not (adapter := session.connect()):
            return
        with adapter, adapter.makefile("rb") as lines:
            session.adapter, refusals = adapter, 0
            where = {"pid": session.process.pid, "cwd": self.folder, "title": "chaos", "status": "idle"}
            session.tell(t="register", proto=1, harness="pi", features=["counts_refusals"], **where, **self._who)
            for frame in map(json.loads, lines):
                self._awake.wait()
                if frame["t"] == "register_err" or session.process.returncode is not None:
                    return
                if frame["t"] == "registered":
                    session.capability = frame["capability"]
                elif frame["t"] == "deliver":
                    has_crossed_a_refusal = frame["refusals_heard"] < refusals
                    if code := "hold" if has_crossed_a_refusal else self._take(Envelope(frame)):
                        session.tell(t="deliver_nak", id=frame["id"], code=code, retryable=code != "unwanted")
                        refusals += 1
                    else:
                        session.tell(t="deliver_ack", id=frame["id"], persisted=True)

    def _take(self, envelope):
        """Injects the envelope, or gives the code with which it is refused."""
        agent, kind, code = self.agent, envelope.attrs["kind"], self.refusal
        if agent.has_refused_for_good(envelope.body):
            return "unwanted"
        if code == "unwanted" and kind == "dm" and not agent.has_seen(envelope.body):
            agent.refuse_for_good(envelope.body)
            self.refusal = None
        elif code in (None, "unwanted"):
            agent.show(envelope.id, kind, envelope.body)
            return None
        self.refused += 1
        return code


class WaitingConversation(Conversation):
    """Also calls `wait_for_message` again and again, through a real `transit mcp`.

    One lock orders the answers with the pushes, as a harness's one transcript does.
    """

    def __init__(self, agent):
        self._transcript = threading.Lock()
        super().__init__(agent)

    def start(self):
        with self._transcript:
            super().start()
        threading.Thread(target=self._keep_waiting, args=[self._session], daemon=True).start()

    def suspend_in_a_wait(self):
        with self._transcript:
            self._read_answers(self._session)
            self._awake.clear()
            self._session.ask()
        time.sleep(0.05)  # The call reaches the daemon, unless the machine is very busy.
        self.suspend()

    def _new_session(self):
        return _ToolSession(self._node)

    def _take(self, envelope):
        with self._transcript:
            self._read_answers(self._session)
            return super()._take(envelope)

    def _keep_waiting(self, session):
        with contextlib.suppress(OSError):
            while session.process.returncode is None:
                if session.is_waiting:
                    select.select([session.process.stdout], [], [], _BETWEEN_WAITS_SECONDS)
                else:
                    time.sleep(_BETWEEN_WAITS_SECONDS)
                self._awake.wait()
                with self._transcript:
                    if session.is_waiting:
                        self._read_answers(session)
                    elif session.process.returncode is None:
                        session.ask()

    def _read_answers(self, session):
        """What a harness had not read when it was suspended or killed, it has not been shown."""
        if self._awake.is_set() and session.process.returncode is None:
            for entry in session.entries():
                self.agent.show(entry["id"], entry["kind"], entry["body"])


class _ToolSession(Session):
    """Reads the answers of its `transit mcp` only when it is told to."""

    is_waiting = False

    def _greet(self):
        self._unread = b""
        os.set_blocking(self.process.stdout.fileno(), False)
        self._write({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": HANDSHAKE})
        self._write({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def ask(self):
        if not self.is_waiting:
            call = {"name": "wait_for_message", "arguments": {"timeout_seconds": 5}}
            self._write({"jsonrpc": "2.0", "id": next(self._ids), "method": "tools/call", "params": call})
            self.is_waiting = True

    def entries(self):
        *lines, self._unread = (self._unread + (self.process.stdout.read() or b"")).split(b"\n")
        for answer in map(json.loads, lines):
            if answer.get("id") and "method" not in answer:
                self.is_waiting = False
                yield from answer["result"]["structuredContent"].get("entries", ())
