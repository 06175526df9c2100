"""The traffic. Each stream sends its next message once the last was answered, so its order is beyond doubt."""

import contextlib
import functools
import itertools
import random
import threading

from tests.chaos.history import Answer, Period, Send
from tests.chaos.players import ASKS, persist
from tests.support.agents import Refused
from tests.support.basics import uuid7

ROOM, DESK = "#everybody", "#desk"
_BURST, _BURST_SHARE = 40, 0.003  # A burst is more than a window of deliveries.
_ANSWERED_SHARE, _CANCELLED_SHARE = 0.5, 0.15  # of the requests
_PADDING_BYTES, _PADDING_WEIGHTS = (0, 3_000, 60_000), (0.978, 0.02, 0.002)


class Load:
    def __init__(self, world, rate):
        self._history, self._source = world.history, world.source
        self.surprises = []
        self._senders, self._stop, self._closed = [], threading.Event(), threading.Event()
        pairs = list(itertools.permutations(world.agents, 2))
        for sender, recipient in pairs:
            self._stream(sender, recipient.address, _to(recipient), rate * 0.82 / len(pairs))
        self._askers = {}
        for agent in world.agents:
            others = [each for each in world.agents if each is not agent]
            self._ask(agent, others, rate * 0.03 / len(world.agents))
            self._repeat(functools.partial(self._answer, agent), self._closed, pause=0)
        for sender in world.members:
            others = [each for each in world.members if each is not sender]
            self._stream(sender, ROOM, _to_room(ROOM, others), rate * 0.04 / len(world.members))
        for guest, contact in world.contacts.items():
            self._stream(guest, contact.address, _to(contact), rate * 0.01)
            self._stream(contact, guest.address, _to(guest), rate * 0.01)
            self._repeat(guest.read, self._closed, pause=0.5)
        for temps in world.temps:
            for sender in temps.correspondents:
                self._stream(sender, f"the temps of {temps.node.name}", temps.choose_recipient, rate * 0.022)
        self._stream(None, DESK, _to_room(DESK, world.desk), rate * 0.01)
        for agent in world.desk:
            self._repeat(functools.partial(self._settle, agent), self._closed, pause=0)

    @property
    def acknowledged(self):
        return sum(send.is_acknowledged for send in self._history.sends)

    def stop(self):
        self._stop.set()

    def has_stopped(self):
        return not any(thread.is_alive() for thread in self._senders)

    def close(self):
        self._stop.set()
        self._closed.set()

    def _stream(self, sender, whither, choose_recipients, rate):
        """After a restore or a rollback it repeats its last send, as one would that doubts the answer."""
        name, numbers = f"{sender or 'the webhook'} to {whither}", itertools.count()
        last, setbacks_seen = None, 0

        def send_next():
            nonlocal last, setbacks_seen
            setbacks = len(self._history.setbacks)
            if setbacks > setbacks_seen and last and last.answers[-1].status == "committed":
                self._send(last)
            setbacks_seen = setbacks
            to, recipients = choose_recipients()
            body = f"{name} {next(numbers)}" + (_padding() if sender else "")
            last = Send(name, sender, to, recipients, body, uuid7())
            self._history.sends.append(last)
            self._send(last)

        def send_some():
            is_burst = sender and sender.node and random.random() < _BURST_SHARE
            for _ in range(_BURST if is_burst else 1):
                send_next()

        self._senders.append(self._repeat(send_some, self._stop, pause=1 / rate))

    def _ask(self, asker, others, rate):
        """Deadlines are so short that some pass while a request is in a spool, or its recipient is away."""
        numbers = itertools.count()

        def ask():
            to, recipients = _to(random.choice(others))()
            name, options = f"{asker}{ASKS}{recipients[0]}", {"expect_reply_seconds": random.choice([1, 3, 10])}
            send = Send(name, asker, to, recipients, f"{name} {next(numbers)}", uuid7(), options)
            self._askers[send.label] = asker
            self._history.sends.append(send)
            self._send(send)
            if send.answers[-1].id and random.random() < _CANCELLED_SHARE:
                send.is_called_off = True
                try:
                    asker.call("cancel_message", id=send.answers[-1].id)
                except Refused as refused:
                    if refused.code != "not_found":  # A restore or a rollback has taken it back.
                        raise

        self._senders.append(self._repeat(ask, self._stop, pause=1 / rate))

    def _answer(self, agent):
        id, label = agent.to_answer.get()
        if random.random() < _ANSWERED_SHARE and not self._stop.is_set():
            asker = self._askers[label]
            name = f"{agent} answers {asker}"
            send = Send(name, agent, asker.addresses[-1], [asker], f"{name} {uuid7()}", uuid7(), {"reply_to": id})
            self._history.sends.append(send)
            self._send(send)

    def _send(self, send):
        def try_once():
            period = Period()
            try:
                id, status = self._call(send) if send.sender else self._ingest(send)
            except Refused as refused:
                if refused.code not in ("no_route", "contact_required"):  # A guest gets the second for the first.
                    raise
                id, status = None, "no_route"
            return Answer(status, id, period.end())

        try:
            send.answers.append(answer := persist(try_once))
        except Refused as refused:
            raise AssertionError(f"{send.label} to {send.to}, after {send.answers}: {refused.error}") from None
        if not answer.id and self._history.is_forgotten(send.to):
            with contextlib.suppress(ValueError):  # Another stream was first.
                send.recipients[0].addresses.remove(send.to)

    def _call(self, send):
        arguments = {"to": send.to, "message": send.body, "message_id": send.key} | send.options
        result = send.sender.call_once("send_message", arguments)
        return result["id"], result["status"]

    def _ingest(self, send):
        status, answer = self._source.send(event_key=send.key, content=send.body, conversation_id=send.key)
        if status in (0, 502, 503, 504):
            raise Refused({"code": "hub_unavailable"})
        assert status in (200, 202), (status, answer)
        return answer["delivery_id"], "committed"

    def _settle(self, agent):
        """Both agents at the desk answer everything, so each reply is a race."""
        id = agent.to_settle.get()
        try:
            conversation = agent.call("read_message", id=id)["conversation_id"]
            reply = agent.call("chat_reply", delivery_id=id, conversation_id=conversation, message=agent.address)
            self._history.replies.append((id, reply["message"]))
        except Refused as refused:
            # A restore may take back the event or its reading. Whatever stays open comes again, as a reminder.
            if refused.code not in ("already_settled", "not_found", "read_required"):
                raise

    def _repeat(self, step, stop, pause):
        def run():
            while not stop.wait(random.uniform(0, 2 * pause)):
                try:
                    step()
                except Exception as failure:
                    self.surprises.append(repr(failure))
                    return

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread


def _to(player):
    """Half of the mail goes to the player's newest address, and the rest to any that it has had."""

    def choose():
        addresses = list(player.addresses)
        return random.choice([addresses[-1], random.choice(addresses)]), [player]

    return choose


def _to_room(room, members):
    return lambda: (room, members)


def _padding():
    [size] = random.choices(_PADDING_BYTES, _PADDING_WEIGHTS)
    return "\n" + "x" * size if size else ""
