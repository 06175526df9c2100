"""Agents, guests and a chat service that behave as the skill says, and write down what they were given."""

import json
import queue
import time
from typing import NamedTuple

from tests.chaos.conversations import Conversation
from tests.support.agents import Guest, Refused
from tests.support.http import Endpoint

ASKS = " asks "  # The label of a request holds this.
PATIENCE_SECONDS = 180  # Nothing that faults can do, one after another, takes this long.
# While a session's process is being replaced, the daemon does not know its caller.
_PASSING = ("daemon_unavailable", "hub_unavailable", "spool_full", "no_identity")


class Arrival(NamedTuple):
    id: str
    kind: str
    label: str
    at: float  # in Unix time, to compare with the logs


def label_of(body):
    """The first line of a body, which no other message has."""
    return body.partition("\n")[0]


def persist(call):
    """Repeats a call whose outcome is unknown."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return call()
        except Refused as refused:
            if refused.code not in _PASSING or time.monotonic() > deadline:
                raise
        except (OSError, ValueError):  # the session was killed under the call
            if time.monotonic() > deadline:
                raise
        time.sleep(0.3)


class Player:
    """Whoever has an inbox. `address` is its first, by which the run knows it, and `arrivals` is its transcript."""

    node = None
    heir = None  # the agent that it became, in a take-over
    released = None  # when the operator released it, as a `Period`

    def __init__(self, address):
        self.address, self.addresses = address, [address]  # Nobody else has ever had any of these.
        self.arrivals, self.unwanted, self._seen = [], set(), set()

    def __repr__(self):
        return self.address

    def call(self, tool, **arguments):
        return persist(lambda: self.call_once(tool, arguments))

    def call_once(self, tool, arguments):
        raise NotImplementedError

    def show(self, id, kind, body):
        self.arrivals.append(Arrival(id, kind, label_of(body), time.time()))
        self._seen.add(label_of(body))

    def has_seen(self, body):
        return label_of(body) in self._seen


class Agent(Player):
    def __init__(self, node, name, conversation=Conversation):
        super().__init__(f"{name}@{node.name}")
        self.node, self.name, self.to_settle = node, name, queue.Queue()
        self.to_answer = queue.Queue()
        self.conversation = conversation(self)

    def call_once(self, tool, arguments):
        return self.conversation.call(tool, arguments)

    def show(self, id, kind, body):
        super().show(id, kind, body)
        if kind == "channel":
            self.to_settle.put(id)
        elif kind == "dm" and ASKS in label_of(body):
            self.to_answer.put((id, label_of(body)))

    def refuse_for_good(self, body):
        self.unwanted.add(label_of(body))

    def has_refused_for_good(self, body):
        return label_of(body) in self.unwanted

    def hand_conversation_to(self, heir):
        """From now on, what this agent's session is shown goes into the heir's transcript."""
        heir._seen |= self._seen
        self.heir = self.conversation.agent = heir

    def agreed_address(self, patience_seconds=PATIENCE_SECONDS):
        """Waits until the daemon and the hub have its session at one address, and gives that."""
        deadline = time.monotonic() + patience_seconds
        while True:
            address, folder = self.call("whoami")["address"], self.conversation.folder
            listed = {
                each["address"]: (each.get("cwd"), each.get("status")) for each in self.call("list_agents")["agents"]
            }
            # With the hub away, a daemon lists its own agents.
            is_from_the_hub = any(not each.endswith(f"@{self.node.name}") for each in listed)
            if is_from_the_hub and listed.get(address) == (folder, "idle"):
                return address
            assert time.monotonic() < deadline, f"{self} is {address} to its daemon, but the list is {listed}"
            time.sleep(0.3)


class Visitor(Player):
    """A guest, which pulls its inbox."""

    def __init__(self, url, made):
        super().__init__(made["address"])
        self._guest = Guest(url, made["address"], made["token"])

    def call_once(self, tool, arguments):
        status, body = self._guest.post("tools/call", {"name": tool, "arguments": arguments})
        if status in (0, 502, 503, 504):
            raise Refused({"code": "hub_unavailable"})
        assert status == 200, (status, body[:300])
        result = json.loads(body)["result"]
        if result.get("isError"):
            raise Refused(result["structuredContent"]["error"])
        return result["structuredContent"]

    def read(self):
        """It closes each entry by its id, since a restored hub uses numbers again."""
        for entry in self.call("wait_for_message", timeout_seconds=2)["entries"]:
            self.show(entry["id"], entry["kind"], entry["body"])
            try:
                self.call("mark_handled", delivery_id=entry["id"])
            except Refused as refused:
                if refused.code != "not_found":  # A restore has taken it back.
                    raise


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
