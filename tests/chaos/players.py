"""Agents, guests and a chat service that behave as the skill says, and write down what they were told and given."""

import contextlib
import json
import queue
import socket
import threading
import time
import uuid
from typing import NamedTuple

from tests.support.agents import BareSession, Envelope, Guest, Refused
from tests.support.basics import end
from tests.support.http import Endpoint

# While a session's process is being replaced, the daemon does not know its caller.
PASSING = ("daemon_unavailable", "hub_unavailable", "spool_full", "no_identity")


class Arrival(NamedTuple):
    id: str
    kind: str
    body: str
    number: int | None  # the room's for an agent, the inbox's for a guest


def persist(call):
    """Repeats a call whose outcome is unknown."""
    while True:
        try:
            return call()
        except Refused as refused:
            if refused.code not in PASSING:
                raise
        except (OSError, ValueError):  # the session was killed under the call
            pass
        time.sleep(0.3)


class Agent:
    """A session that outlives its processes, as a resumed one does. `arrivals` is its transcript."""

    def __init__(self, node, name):
        self.node, self.name, self.address = node, name, f"{name}@{node.name}"
        self.arrivals, self.to_settle, self.seen = [], queue.Queue(), set()
        self.awake, self._ended = threading.Event(), False
        self._id, self.session = str(uuid.uuid4()), BareSession(node)
        self._of_thread = threading.local()
        self.awake.set()
        threading.Thread(target=self._keep_listening, daemon=True).start()

    def call(self, tool, **arguments):
        line = json.dumps({"t": "call", "rid": 1, "method": tool, "params": arguments}).encode() + b"\n"
        return persist(lambda: self._exchange(line))

    def kill(self):
        end(self.session.process)
        if adapter := self.session.adapter:
            with contextlib.suppress(OSError):
                adapter.shutdown(socket.SHUT_RDWR)

    def start(self):
        self.session = BareSession(self.node)

    def close(self):
        self._ended = True
        self.kill()

    def _exchange(self, line):
        """Each thread keeps a connection to the daemon for as long as it answers."""
        kept = vars(self._of_thread).pop("kept", None)
        if not kept and not (connection := self.session.connect("transit.sock")):
            raise ConnectionRefusedError
        connection, lines = kept or (connection, connection.makefile("rb"))
        connection.sendall(line)
        answer = json.loads(lines.readline())
        if "error" in answer:
            raise Refused(answer["error"])
        self._of_thread.kept = connection, lines
        return answer["result"]

    def _keep_listening(self):
        while not self._ended:
            with contextlib.suppress(OSError, ValueError):
                self._listen(self.session)
            time.sleep(0.2)

    def _listen(self, session):
        if not (adapter := session.connect()):
            return
        with adapter, adapter.makefile("rb") as lines:
            session.adapter = adapter
            who = {"harness": "pi", "session_id": self._id, "pid": session.process.pid, "name": self.name}
            session.tell(t="register", proto=1, cwd="/project", title="chaos", status="idle", **who)
            for frame in map(json.loads, lines):
                self.awake.wait()
                if frame["t"] == "register_err" or session.process.returncode is not None:
                    return
                if frame["t"] == "registered":
                    session.capability = frame["capability"]
                elif frame["t"] == "deliver":
                    self._inject(Envelope(frame))
                    session.tell(t="deliver_ack", id=frame["id"], persisted=True)

    def _inject(self, envelope):
        kind, number = envelope.attrs["kind"], envelope.attrs.get("seq")
        self.arrivals.append(Arrival(envelope.id, kind, envelope.body, number and int(number)))
        if kind == "channel" and envelope.id not in self.seen:
            self.to_settle.put((envelope.id, envelope.attrs["conversation_id"]))
        self.seen.add(envelope.id)


class Visitor(Guest):
    """A guest, which pulls its inbox."""

    def __init__(self, url, made):
        super().__init__(url, made["address"], made["token"])
        self.arrivals = []

    def rpc(self, method, params):
        status, body = self.post(method, params)
        if status in (0, 502, 503, 504):
            raise Refused({"code": "hub_unavailable"})
        assert status == 200, (status, body[:300])
        return json.loads(body)

    def call(self, tool, **arguments):
        return persist(lambda: Guest.call(self, tool, arguments)["structuredContent"])

    def read(self):
        after = self.arrivals[-1].number if self.arrivals else 0
        for entry in self.call("wait_for_message", after=after, timeout_seconds=2)["entries"]:
            self.arrivals.append(Arrival(entry["id"], entry["kind"], entry["body"], entry["seq"]))


class ChatService(Endpoint):
    """Takes every reply, and leaves one in five without an answer, so that the hub cannot know."""

    def __init__(self):
        super().__init__(self._take)

    def posts(self):
        return [json.loads(body) for _, _, body in self.requests]

    def handle_error(self, request, client_address):
        pass

    def _take(self, path, body):
        if len(self.requests) % 5 == 0:
            raise ConnectionAbortedError
        return 200, {}
