"""The traffic. Each stream sends its next message once the last was acknowledged, so its order is beyond doubt."""

import functools
import itertools
import threading
import time
from dataclasses import dataclass, field

from tests.chaos.players import persist
from tests.support.agents import Refused
from tests.support.basics import uuid7

ROOM, DESK = "#everybody", "#desk"
_AHEAD, _TIMEOUT_SECONDS = 20, 3
_STREAMS_PER_PAIR = 4  # enough at once to fill batches and windows


@dataclass
class Stream:
    name: str
    recipients: list[str]
    acknowledged: list[tuple[str, str]] = field(default_factory=list)  # id and body


class Load:
    def __init__(self, agents, guests, source, rate):
        self.agents, self.guests, self.source = agents, guests, source
        self.streams, self.replies, self.surprises = [], [], []
        self._senders, self._stop, self._closed = [], threading.Event(), threading.Event()
        self.desk = [agents[0], agents[-1]]
        pairs = list(itertools.permutations(agents, 2)) * _STREAMS_PER_PAIR
        for sender, recipient in pairs:
            self._talk(sender, recipient.address, [recipient], rate * 0.93 / len(pairs))
        for sender in agents:
            self._talk(sender, ROOM, [each for each in agents if each is not sender], rate * 0.03 / len(agents))
        for guest, contact in zip(guests, agents[2::2], strict=True):
            self._talk(guest, contact.address, [contact], rate * 0.01)
            self._talk(contact, guest.address, [guest], rate * 0.008)
            self._repeat(guest.read, self._closed, pause=0.5)
        self._send(Stream("channel", [each.address for each in self.desk]), self._ingest, rate * 0.004)
        for agent in self.desk:
            self._repeat(functools.partial(self._settle, agent), self._closed, pause=0)

    @property
    def acknowledged(self):
        return sum(len(stream.acknowledged) for stream in self.streams)

    def stop(self):
        self._stop.set()

    def has_stopped(self):
        return not any(thread.is_alive() for thread in self._senders)

    def close(self):
        self._stop.set()
        self._closed.set()

    def _talk(self, sender, to, recipients, rate):
        stream = Stream(f"{sender.address} to {to} ({len(self.streams)})", [each.address for each in recipients])
        self._send(
            stream, lambda body: sender.call("send_message", to=to, message=body, message_id=uuid7())["id"], rate
        )

    def _send(self, stream, send, rate):
        def send_next():
            body = f"{stream.name} {len(stream.acknowledged)}"
            stream.acknowledged.append((send(body), body))
            # Senders that ran far ahead would leave the deliveries for after the faults.
            if len(readers) == 1 and len(stream.acknowledged) > _AHEAD:
                deadline = time.monotonic() + _TIMEOUT_SECONDS
                while stream.acknowledged[-_AHEAD][0] not in readers[0].seen and time.monotonic() < deadline:
                    time.sleep(0.2)

        readers = [agent for agent in self.agents if agent.address in stream.recipients]
        self.streams.append(stream)
        self._senders.append(self._repeat(send_next, self._stop, pause=1 / rate))

    def _ingest(self, body):
        def post():
            status, answer = self.source.send(event_key=body, content=body, conversation_id=body)
            if status in (0, 502, 503, 504):
                raise Refused({"code": "hub_unavailable"})
            assert status in (200, 202), (status, answer)
            return answer["delivery_id"]

        return persist(post)

    def _settle(self, agent):
        """Both agents at the desk answer everything, so each reply is a race."""
        id, conversation = agent.to_settle.get()
        try:
            agent.call("read_message", id=id)
            reply = agent.call("chat_reply", delivery_id=id, conversation_id=conversation, message=agent.address)
            self.replies.append((id, reply["message"]))
        except Refused as refused:
            if refused.code != "already_settled":
                raise

    def _repeat(self, step, stop, pause):
        def run():
            while not stop.is_set():
                started = time.monotonic()
                try:
                    step()
                except Exception as failure:
                    self.surprises.append(repr(failure))
                    return
                stop.wait(pause - (time.monotonic() - started))

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread
