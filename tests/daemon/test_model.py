"""Order and at-least-once delivery, whatever is slow, refused, cut or restarted.

A real daemon and a real adapter link run between a model of the hub and a model of a harness. Frames travel through
pipes, which flow freely until a rule blocks them. Two neighbours and one agent elsewhere write to bob.
Some of their messages are quiet, and some of bob's adapters can keep quiet.
"""

import asyncio
import itertools
import json
import os
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from adapters.harnesses.relaying.link import Identity, Link
from mesh.daemon import handlers
from mesh.daemon.sockets import adapters
from mesh.protocol import limits, schedules
from mesh.protocol.sockets import frames, wire
from tests.support.daemon import HOST, SteppedDaemon

PIPES = ("disk", "up", "down", "to adapter", "from adapter")
BOB = f"bob@{HOST}"
QUIET = " (quiet)"
WINDOW = 3
RACES = 8
# Each lies just past a timer: the adapter's, the daemon's pause, a retry, a hold, and a silent link.
DELAYS = (0.5, 0.95, 1.1, 2.1, 30)
SECONDS = st.sampled_from(DELAYS)
CODES = ("busy", "not_shown")  # a hold, and a refusal that costs an attempt


@dataclass
class Entry:
    id: str
    body: str
    seq: int
    wake: bool
    due_at: float = 0
    is_open: bool = True


class Hub:
    """Keeps bob's inbox, and pushes it as `mesh/hub/hosts/push.py` does."""

    def __init__(self, clock):
        self.clock = clock
        self.down = deque()
        self.inbox = {}
        self.bob_id = None
        self.generation = None  # while there is a lane
        self.keeps_quiet = False
        self.holds_quiet = None
        self.in_flight = set()
        self.waits = []

    def file(self, id, body):
        self.inbox.setdefault(id, Entry(id, body, len(self.inbox) + 1, wake=not is_quiet(body)))

    def hear(self, frame):
        match frame:
            case wire.Name():
                self.down.append(wire.NameAck(frame.id))
            case wire.Roster():
                for agent in frame.agents:
                    if agent.name == "bob":
                        self._follow(agent)
            case wire.Send():
                if frame.offered:
                    self.in_flight.add(frame.id)
                self.file(frame.id, frame.body)
                self.down.append(wire.SendAck(frame.id))
            case wire.DeliverAck() if frame.id in self.inbox:
                self.inbox[frame.id].is_open = False
                self.in_flight.discard(frame.id)
            case wire.DeliverNak() if frame.id in self.inbox:
                delay = schedules.HOLD_SECONDS if frame.code in schedules.HOLDS else schedules.retry_delay(1)
                self.inbox[frame.id].due_at = self.clock() + delay
                self.in_flight.discard(frame.id)
            case wire.Rpc(method="still_queued"):
                ids = [id for id in frame.params["ids"] if id in self.inbox and self.inbox[id].is_open]
                self.down.append(wire.RpcResult(frame.rid, {"ids": ids}))
            case wire.Rpc(method="wait_for_message"):
                self.waits.append(frame.rid)
        self.push()

    def end_waits(self):
        self.down.extend(wire.RpcResult(rid, {"entries": []}) for rid in self.waits)
        self.waits.clear()

    def push(self):
        waiting = self.open_entries() if self.generation else []
        self.in_flight &= {entry.id for entry in waiting}
        unpushed = []
        for entry in itertools.takewhile(lambda entry: entry.due_at <= self.clock(), waiting):
            if entry.id in self.in_flight:
                continue
            unpushed.append(entry)
            if entry.wake and sum(self.inbox[id].wake for id in self.in_flight) >= WINDOW:
                break
            if entry.wake or (self.keeps_quiet and len(self.in_flight) < WINDOW):
                while unpushed:
                    self._deliver(unpushed.pop(0))
        holds_quiet = any(not entry.wake and entry.id not in self.in_flight for entry in waiting)
        if self.generation and holds_quiet != self.holds_quiet:
            self.holds_quiet = holds_quiet
            self.down.append(wire.QuietHeld(self.bob_id, holds_quiet))

    def _deliver(self, entry):
        self.in_flight.add(entry.id)
        envelope = f"<transit>\n{entry.body}\n</transit>"
        self.down.append(
            wire.Deliver(entry.id, "bob", envelope, self.bob_id, 0, entry.seq, None, self.generation, entry.wake)
        )

    def open_entries(self):
        return [entry for entry in self.inbox.values() if entry.is_open]

    def lose_link(self):
        self.generation = None
        self.down.clear()
        self.waits.clear()

    def _follow(self, agent):
        generation = agent.generation if agent.push else None
        if generation != self.generation:
            self.bob_id = agent.agent_id
            self.generation = generation
            self.keeps_quiet = agent.keeps_quiet
            self.holds_quiet = None
            self.in_flight = set()


class AdapterEnd(Link):
    """The real link, with a pipe for its socket."""

    def __init__(self, clock, keeps_quiet):
        self.keeps_quiet = keeps_quiet
        super().__init__(Path(), Identity("pi", "s1", os.getpid(), name="bob"), print, clock)
        self.pipe = deque()
        self._register()

    def _connect(self):
        pass

    def _send(self, frame):
        if frame["t"] == "register":
            frame["features"] = ["counts_refusals", "quiet"] if self.keeps_quiet else ["counts_refusals"]
        self.pipe.append(json.dumps(frame))

    def hear(self, line):
        self.exchange()
        frame = json.loads(line)
        if frame["t"] == "deliver":
            is_told_to_keep_quiet = frame.get("wake") is False
            assert is_told_to_keep_quiet == (self.keeps_quiet and is_quiet(frame["envelope"]))
        self._handle(frame)


class DaemonEnd(adapters.AdapterConsumer):
    """The real consumer, with a pipe for its socket."""

    def __init__(self, daemon):
        super().__init__(daemon)
        self.scope = {"pid": os.getpid()}
        self.pipe = deque()

    def emit(self, frame):
        self.pipe.append(frames.encode(frame))

    def hear(self, line):
        for frame in self.vocabulary.decode(line):
            self.handle(frame)


def body_of(delivery):
    return delivery.envelope.split("\n")[1]


def is_quiet(text):
    return QUIET in text


class Mesh(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.host = SteppedDaemon()
        self.hub = Hub(self.host.loop.time)
        self.up = deque()
        self.blocked = set()
        self.sent = []  # Each body is its sender's name and a number, and says if it is quiet.
        self.filed_before = {}  # for each body, those that the hub had when it was sent
        self.keeps_quiet = False
        self.calls = {}
        self.injected = set()
        self.excused = set()  # cancelled at the hub, or lost in a crash before its sender had an answer
        self.numbers = itertools.count(1)
        for name in ("ann", "cat"):
            self.host.run(self.daemon.registry.pull_as, name, "")
        self.host.connect()
        self.connect_adapter()
        self.flow()

    @property
    def daemon(self):
        return self.host.daemon

    def connect_adapter(self):
        self.adapter = AdapterEnd(self.host.loop.time, self.keeps_quiet)
        self.consumer = DaemonEnd(self.daemon)

    def move(self, pipe):
        """Moves one thing along the pipe, and says whether there was any."""
        if self.daemon.hub_link.connected:
            self.up += self.host.take()
        if pipe == "disk" and self.daemon.spool.jobs:
            self.host.commit()
        elif pipe == "up" and self.up:
            self.hub.hear(self.up.popleft())
        elif pipe == "down" and self.hub.down:
            self.host.hear(self.hub.down.popleft())
        elif pipe == "to adapter" and self.consumer.pipe:
            self.adapter.hear(self.consumer.pipe.popleft())
        elif pipe == "from adapter" and self.adapter.pipe:
            self.host.run(self.consumer.hear, self.adapter.pipe.popleft())
        else:
            return False
        self.check_order()
        return True

    def flow(self):
        self.hub.push()
        while any([self.move(pipe) for pipe in PIPES if pipe not in self.blocked]):  # noqa: C419
            pass

    def check_order(self):
        """Whatever the adapter has taken, the harness may inject at any moment, in the order taken."""
        ahead = self.injected | self.excused
        for body in map(body_of, self.adapter.outstanding):
            earlier = {each for each in self.sent[: self.sent.index(body)] if each[:3] == body[:3]}
            assert body in ahead or earlier <= ahead, f"{body} overtakes {sorted(earlier - ahead)}"
            ahead.add(body)
            if is_quiet(body) and not self.adapter.keeps_quiet:
                may_follow = set(self.sent) - self.filed_before[body]
                assert not all(map(is_quiet, may_follow)), f"{body} starts a turn"

    @initialize(
        senders=st.sampled_from([["far"], ["ann"], ["ann", "cat", "far"]]),
        blocked=st.sets(st.sampled_from(PIPES[1:3])),
        keeps_quiet=st.booleans(),
    )
    def begin(self, senders, blocked, keeps_quiet=False):
        if keeps_quiet:
            self.replace_adapter(keeps_quiet)
        self.senders = senders
        self.send(0)
        self.blocked = blocked
        self.send(0)

    @rule(choice=st.integers(0, 2), wake=st.booleans())
    def send(self, choice, wake=True):
        name = self.senders[choice % len(self.senders)]
        number = next(self.numbers)
        self.sent.append(body := f"{name} {number}{'' if wake else QUIET}")
        self.filed_before[body] = {entry.body for entry in self.hub.inbox.values()}
        if name == "far":
            self.hub.file(f"tx_{number:012x}", body)
        else:
            self.calls[body] = self.host.send(self.daemon.names.holder(name), BOB, body, wake=wake)
        self.flow()

    @precondition(lambda self: self.adapter.outstanding)
    @rule(acknowledges=st.booleans())
    def inject(self, acknowledges):
        delivery = self.adapter.outstanding[0]
        self.injected.add(body_of(delivery))
        if acknowledges:
            self.adapter.acknowledge(delivery)
        self.flow()

    @precondition(lambda self: self.adapter.outstanding)
    @rule(code=st.sampled_from(CODES), position=st.integers(0, WINDOW), then_wait=st.none() | SECONDS)
    def refuse(self, code, position, then_wait):
        outstanding = self.adapter.outstanding
        self.adapter.refuse(outstanding[position % len(outstanding)], code)
        self.flow()
        if then_wait:
            self.wait(then_wait)

    @rule(pipe=st.sampled_from(PIPES))
    def block_or_free(self, pipe):
        self.blocked ^= {pipe}
        self.flow()

    @precondition(lambda self: self.blocked)
    @rule(choice=st.integers(0, len(PIPES)))
    def let_one_through(self, choice):
        self.move(sorted(self.blocked)[choice % len(self.blocked)])
        self.flow()

    @rule(seconds=SECONDS)
    def wait(self, seconds):
        self.host.wait(seconds)
        self.flow()

    @rule(seconds=SECONDS, refuses=st.booleans())
    def stall_daemon(self, seconds, refuses):
        """The others go on meanwhile. The daemon then reads the hub's frames before the adapter's."""
        if refuses and self.adapter.outstanding:
            self.adapter.refuse(self.adapter.outstanding[0], "busy")
        self.host.loop.now += seconds
        self.hub.push()
        while self.move("down"):
            pass
        self.flow()

    @rule(keeps_quiet=st.booleans())
    def replace_adapter(self, keeps_quiet):
        self.keeps_quiet = keeps_quiet
        self.host.run(self.consumer.closed)
        self.connect_adapter()
        self.flow()

    @rule()
    def cut_or_connect(self):
        if self.daemon.hub_link.connected:
            self.lose_link()
            self.host.cut()
        else:
            self.host.connect()
        self.flow()

    @rule()
    def crash_daemon(self):
        self.lose_link()
        unanswered = {body for body, call in self.calls.items() if not call.done()}
        self.host.start()
        self.calls = {body: call for body, call in self.calls.items() if body not in unanswered}
        stored = {item.frame.body for item in self.daemon.outbox.stored() if isinstance(item.frame, wire.Send)}
        self.excused |= unanswered - stored
        self.connect_adapter()
        self.flow()

    @precondition(lambda self: self.hub.open_entries())
    @rule()
    def cancel_at_hub(self):
        entry = self.hub.open_entries()[0]
        entry.is_open = False
        self.excused.add(entry.body)
        self.flow()

    @rule()
    def begin_or_end_a_wait_that_returns_nothing(self):
        if self.hub.waits:
            self.hub.end_waits()
        elif self.daemon.hub_link.connected:
            bob = self.daemon.names.holder("bob")
            call = handlers.wait_for_message(self.daemon, bob, after=None, reply_to=None, timeout_seconds=600)
            self.host.run(asyncio.gather, self.host.loop.create_task(call)).add_done_callback(asyncio.Future.exception)
        self.flow()

    @rule(random=st.randoms(use_true_random=True))
    def races(self, random):
        for _ in range(RACES):
            self.race(random)

    def race(self, random):
        """Upsets a message while the next is slow on its way. The other rules seldom line that up by chance."""
        self.mend_everything(rounds=2)
        sender = random.randrange(3)
        slow = random.sample(PIPES, random.randint(1, 2))
        quiet_share = random.choice((0, 0.6))
        steps = [lambda: self.send(sender, wake=random.random() >= quiet_share)] * random.randint(2, WINDOW + 2)
        steps.insert(random.randint(0, 2), lambda: self.blocked.update(slow))
        upsets = [
            *[lambda: self.refuse_first(random.choice(CODES))] * 3,
            lambda: self.stall_daemon(random.choice(DELAYS), refuses=True),
            lambda: self.replace_adapter(random.random() < 0.5),
            self.cut_or_connect,
            lambda: (self.refuse_first("busy"), self.cut_or_connect(), self.replace_adapter(self.keeps_quiet)),
            self.begin_or_end_a_wait_that_returns_nothing,
        ]
        for upset in random.choices(upsets, k=random.randint(1, 4)):
            steps.insert(random.randint(2, len(steps)), upset)
        for step in steps:
            step()
        self.wait(random.choice(DELAYS))
        for pipe in slow:
            self.block_or_free(pipe)

    def refuse_first(self, code):
        if self.adapter.outstanding:
            self.adapter.refuse(self.adapter.outstanding[0], code)
            self.flow()

    def lose_link(self):
        self.up.clear()
        self.hub.lose_link()

    @invariant()
    def the_hub_numbers_each_senders_messages_in_the_order_sent(self):
        numbered = [entry.body for entry in self.hub.inbox.values()]
        for name in ("ann", "cat"):
            own = [body for body in numbered if body.startswith(name)]
            assert own == [body for body in self.sent if body in own]

    def teardown(self):
        try:
            self.check_order()
            self.check_that_quiet_ones_hold_up_no_wake()
            self.mend_everything(rounds=8)
            assert set(self.sent) - self.excused <= self.injected, "a message was lost"
            assert not self.hub.open_entries(), "a receipt was lost"
            assert all(call.result()["status"] in ("committed", "spooled") for call in self.calls.values())
            assert self.daemon.status()["spool"] == 0
        finally:
            self.host.close()

    def check_that_quiet_ones_hold_up_no_wake(self):
        """The adapter acknowledges no quiet message, and one that wakes must still get through."""
        self.mend_everything(rounds=1, acknowledges_quiet=False)
        self.senders = ["ann"]
        self.send(0)
        self.mend_everything(rounds=8, acknowledges_quiet=False)
        assert self.sent[-1] in self.injected

    def mend_everything(self, rounds, acknowledges_quiet=True):
        self.blocked.clear()
        if not self.daemon.hub_link.connected:
            self.host.connect()
        for _ in range(rounds):
            self.flow()
            self.hub.end_waits()
            self.wait(schedules.HOLD_SECONDS)
            while taken := [
                each for each in self.adapter.outstanding if acknowledges_quiet or not is_quiet(each.envelope)
            ]:
                ahead = self.adapter.outstanding[: self.adapter.outstanding.index(taken[0]) + 1]
                self.injected.update(map(body_of, ahead))
                self.adapter.acknowledge(taken[0])
                self.flow()


@pytest.fixture(autouse=True)
def small_window(monkeypatch):
    monkeypatch.setattr(limits, "DELIVERY_WINDOW", WINDOW)


def test_a_daemon_that_stalls_as_a_message_is_refused_does_not_let_the_next_overtake_it():
    mesh = Mesh()
    mesh.begin(senders=["far"], blocked={"down"})
    mesh.stall_daemon(seconds=0.5, refuses=True)
    mesh.teardown()


def test_an_adapter_that_announces_no_feature_gets_the_frames_of_the_first_release():
    mesh = Mesh()
    mesh.block_or_free("to adapter")
    register = {"t": "register", "proto": 1, "harness": "pi", "session_id": "s1", "pid": os.getpid()}
    mesh.host.run(mesh.consumer.hear, json.dumps(register))
    mesh.hub.file("tx_1", "far 1")
    mesh.flow()
    assert json.loads(mesh.consumer.pipe[-1]).keys() == {"t", "id", "envelope", "redelivery"}
    mesh.host.close()


def test_every_message_is_injected_and_none_overtakes_an_earlier_one_from_its_sender():
    examples = int(os.environ.get("MODEL_EXAMPLES", max(20, settings.default.max_examples // 2)))
    run_state_machine_as_test(Mesh, settings=settings(max_examples=examples, stateful_step_count=30))
