"""Decides what goes into one agent's session, and when. It has no timers and does no I/O.

A message never goes in ahead of an earlier one. The hub sends in order, so only three things could break that:

- A new adapter. What was sent for the previous one is dropped, and the hub resends it in order.
- A refusal. Until the hub has heard of it, the hub sends what follows, and that is handed back.
- The same-host short cut. A message takes it only if the adapter has all earlier ones from its sender.

A quiet message is shown ahead of any later one, and it waits at the hub. So while one waits, nothing takes the short
cut. Nor does a message under the wake limit, which the hub judges. Once the hub is away the queue does both jobs
itself, for the same-host messages that it has.
"""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from mesh.daemon.delivery.wakes import RecentWakes
from mesh.protocol import limits, schedules
from mesh.protocol.envelope import Envelope
from mesh.protocol.sockets import wire

_REMEMBERED = 4096

Receipt = wire.DeliverAck | wire.DeliverNak


class Adapter(Protocol):
    """Takes deliveries into a session."""

    harness: str
    keeps_quiet: bool  # It can show a delivery without starting a turn.

    def push(self, delivery: wire.Deliver) -> None: ...
    def hang_up(self) -> None: ...


@dataclass(eq=False, slots=True)
class Wait:
    """Describes the messages that a running `wait_for_message` would return."""

    after: int | None
    reply_to: str | None
    process: object = None  # of the session that called it

    def is_for(self, reply_to: str | None, seq: int) -> bool:
        """A message that the hub has yet to number has the seq 0."""
        is_later = self.after is None or not seq or seq > self.after
        return is_later and self.reply_to in (None, reply_to)


@dataclass(slots=True)
class SameHostMessage:
    """Stands for a message from an agent of this host, from its send until the recipient's session has it."""

    id: str
    sender_id: str
    key: str
    send: wire.Send | None = None  # set while the message may take the short cut
    is_at_hub: bool = False
    is_injected: bool = False
    wake: bool = True
    wake_limit: int = 0  # the most wakes an hour, if it falls under that limit
    is_kept: bool = False  # It may wait long at the hub, so `send` stays for the case that the hub goes away.

    def reach_hub(self) -> None:
        """Leaves the delivery to the hub, for as long as that answers."""
        if not self.is_kept:
            self.send = None
        self.is_at_hub = True


class _Refusal(NamedTuple):
    number: int  # counts this queue's refusals
    seq: int  # 0 if the message took the short cut


@dataclass(slots=True)
class _RefusalState:
    paused_until: float = 0.0
    count: int = 0
    unheard: dict[str, _Refusal] = field(default_factory=dict)  # by id, until the hub is known to have heard of it
    has_gap: bool = False  # something that is outstanding may be behind a refused message


class DeliveryQueue:
    """Gives an adapter each `(id, redelivery)` once and in order, whether from the hub, the short cut or both.

    `answer` is called with each receipt for the hub, and with the same-host message that it is about, if any.
    """

    def __init__(self, clock: Callable[[], float], answer: Callable[[Receipt, SameHostMessage | None], None]) -> None:
        self._clock = clock
        self.answer = answer
        self.adapter: Adapter | None = None
        self.generation = 0
        self.same_host: dict[str, SameHostMessage] = {}  # in the order sent
        self.hub_holds_quiet = False
        self._wakes = RecentWakes()
        self._outstanding: dict[str, wire.Deliver] = {}  # pushed, and not yet answered
        self._injected: dict[tuple[str, int], None] = {}  # the latest, oldest first
        self._waits: list[Wait] = []
        self._parked: dict[str, wire.Deliver] = {}  # held for a wait, or behind one that is
        self._refusals = _RefusalState()

    # Adapters

    @property
    def keeps_quiet(self) -> bool:
        return bool(self.adapter and self.adapter.keeps_quiet)

    def attach(self, adapter: Adapter, least_generation: int, hub_redelivers: bool) -> None:
        """Starts a new generation, which has the hub resend all that is unacknowledged.

        While the hub is away the queue resends what it has, unless a refused message belongs ahead of that.
        """
        self.adapter = adapter
        self.generation = max(self.generation + 1, least_generation)
        unacknowledged = list(self._outstanding.values())
        self._outstanding.clear()
        self._parked.clear()
        self._refusals.paused_until = 0.0
        self._refusals.unheard.clear()
        if not hub_redelivers and not self._refusals.has_gap:
            while unacknowledged and not unacknowledged[-1].wake and not adapter.keeps_quiet:
                unacknowledged.pop()
            for delivery in unacknowledged:
                self._admit(delivery)

    def detach(self) -> None:
        self.adapter = None

    def take_over(self, other: "DeliveryQueue", least_generation: int) -> None:
        """Becomes the queue of the agent that had `other`, whose waiting messages come first."""
        self.same_host = other.same_host | self.same_host
        self.hub_holds_quiet |= other.hub_holds_quiet
        self._wakes.absorb(other._wakes)
        self.generation = max(self.generation + 1, other.generation + 1, least_generation)

    # Deliveries from the hub

    def deliver(self, delivery: wire.Deliver) -> None:
        # Drop a delivery meant for a previous adapter connection. The hub resends it in order.
        if delivery.generation in (0, self.generation):
            self._admit(delivery)

    def _admit(self, delivery: wire.Deliver) -> None:
        pushed = self._outstanding.get(delivery.id)
        if (delivery.id, delivery.redelivery) in self._injected:
            self._count_as_injected(delivery.id, delivery.redelivery)
        elif not self.adapter or (pushed and pushed.redelivery == delivery.redelivery):
            return
        elif self._is_pausing() or self._is_behind_a_refusal(delivery):
            self._hand_back(delivery, "hold")
        elif self._parked or self._is_waited_for(delivery.reply_to, delivery.seq):
            self._parked[delivery.id] = delivery
        else:
            self._push(delivery)

    def _push(self, delivery: wire.Deliver) -> None:
        assert self.adapter
        if not self._outstanding:
            self._refusals.has_gap = False
        self._refusals.unheard.pop(delivery.id, None)
        self._outstanding[delivery.id] = delivery
        if delivery.counted:
            self._wakes.add(delivery.id, self._clock())
        self.adapter.push(delivery)

    # The same-host short cut

    def expect(self, message: SameHostMessage) -> None:
        may_be_quiet = not message.wake or bool(message.wake_limit)
        message.is_kept = may_be_quiet and len(self.same_host) < limits.QUIET_MESSAGES_KEPT
        self.same_host[message.id] = message

    def offer(self) -> bool:
        """Pushes the same-host messages that can go now. Says whether any is held back by an earlier one or a wait."""
        if not self.same_host or next(reversed(self.same_host.values())).is_at_hub:
            return False  # The hub has the newest, so it has them all and delivers them itself.
        window_room = limits.DELIVERY_WINDOW - sum(delivery.wake for delivery in self._outstanding.values())
        if not self.adapter or self._parked or self._is_pausing() or window_room <= 0:
            return False
        hub_is_away = self._hub_is_away()
        if self.hub_holds_quiet and not hub_is_away:
            return False
        held_senders: set[str] = set()
        unpushed: list[SameHostMessage] = []  # Quiet ones gather here until one goes that takes them along.
        for message in self.same_host.values():
            if window_room <= 0:
                break
            if message.id in self._outstanding or message.sender_id in held_senders:
                continue
            if not hub_is_away and self._is_left_to_the_hub(message):
                return bool(held_senders) or message.is_at_hub
            if not message.send or self._is_waited_for(_answers(message.send), seq=0):
                held_senders.add(message.sender_id)
                continue
            self._apply_wake_limit(message)
            unpushed.append(message)
            if message.wake or self._has_room_for_quiet():
                window_room -= message.wake
                self._take_short_cut(unpushed)
                unpushed.clear()
        return bool(held_senders)

    def _hub_is_away(self) -> bool:
        """Says whether the hub lacks a message whose sender has stopped waiting for it."""
        unsent = itertools.takewhile(lambda message: not message.is_at_hub, reversed(self.same_host.values()))
        return any(message.send and message.send.spooled for message in unsent)

    def _is_left_to_the_hub(self, message: SameHostMessage) -> bool:
        if message.wake:
            return bool(message.wake_limit)
        return not message.send or message.is_at_hub or not self._has_room_for_quiet()

    def _has_room_for_quiet(self) -> bool:
        return self.keeps_quiet and len(self._outstanding) < limits.DELIVERY_WINDOW

    def _apply_wake_limit(self, message: SameHostMessage) -> None:
        if message.wake and message.wake_limit and message.id not in self._wakes:
            # Had the hub let it wake, it would have pushed it.
            message.wake = not message.is_at_hub and self._wakes.have_room(message.wake_limit, self._clock())
            if message.wake:
                self._wakes.add(message.id, self._clock())

    def _take_short_cut(self, messages: list[SameHostMessage]) -> None:
        for message in messages:
            assert message.send
            message.send.offered = True
            self._push(_delivery_of(message.send, message.wake))

    def state_of(self, id: str) -> str | None:
        """Gives the state of a same-host message that the hub does not have yet, if it is for this agent."""
        if (id, 0) in self._injected:
            return "injected"
        return "queued" if id in self.same_host else None

    # Receipts from the adapter

    def acknowledge(self, id: str) -> None:
        if delivery := self._outstanding.pop(id, None):
            self._count_as_injected(id, delivery.redelivery)

    def refuse(self, id: str, code: str, retryable: bool) -> None:
        delivery = self._outstanding.pop(id, None)
        if not delivery:
            return
        if not retryable:
            self.answer(wire.DeliverNak(id, code=code[:64], retryable=False), self.same_host.pop(id, None))
            return
        self._refusals.paused_until = self._clock() + schedules.REFUSAL_PAUSE_SECONDS
        self._refusals.has_gap = True
        self._hand_back(delivery, code[:64])
        # What is parked came later, and would overtake the refused message when its wait ends.
        for parked in self._take_parked():
            self._hand_back(parked, "hold")

    def _count_as_injected(self, id: str, redelivery: int) -> None:
        self._injected[id, redelivery] = None
        if len(self._injected) > _REMEMBERED:
            del self._injected[next(iter(self._injected))]
        self._refusals.unheard.pop(id, None)
        if message := self.same_host.pop(id, None):
            message.is_injected = True
        self.answer(wire.DeliverAck(id, redelivery=redelivery), message)

    # Refusals on their way to the hub

    def latest_unheard_refusal(self) -> int | None:
        """Gives the number for `hub_has_heard`, or None if no refusal holds anything back."""
        return self._refusals.count if self._refusals.unheard else None

    def hub_has_heard(self, number: int) -> None:
        """Notes that the hub has the refusals up to this one, and that all it sent before then has arrived."""
        unheard = self._refusals.unheard
        self._refusals.unheard = {id: refusal for id, refusal in unheard.items() if refusal.number > number}

    def _hand_back(self, delivery: wire.Deliver, code: str) -> None:
        if not delivery.redelivery:  # A reminder has no place in the order.
            self._refusals.count += 1
            self._refusals.unheard[delivery.id] = _Refusal(self._refusals.count, delivery.seq)
        self.answer(wire.DeliverNak(delivery.id, code=code), self.same_host.get(delivery.id))

    def _is_pausing(self) -> bool:
        return self._clock() < self._refusals.paused_until

    def _is_behind_a_refusal(self, delivery: wire.Deliver) -> bool:
        unheard = self._refusals.unheard
        if not unheard:
            return False
        if any(0 < refusal.seq < delivery.seq for refusal in unheard.values()):
            return True
        # A message that took the short cut has no seq, so its place is known only among its sender's.
        if message := self.same_host.get(delivery.id):
            for earlier in self.same_host.values():
                if earlier is message:
                    break
                if earlier.sender_id == message.sender_id and earlier.id in unheard:
                    return True
        return False

    # `wait_for_message`

    def begin_wait(self, wait: Wait) -> None:
        """Holds back what a `wait_for_message` is about to return, until its caller has the answer or never will."""
        self._waits.append(wait)

    def end_wait(self, wait: Wait, shown: Mapping[str, str]) -> None:
        """Closes the entries that the caller was shown, given as their states by id, and pushes the rest."""
        if wait not in self._waits:
            return
        self._waits.remove(wait)
        for id, state in shown.items():
            if parked := self._parked.pop(id, None):
                self._count_as_injected(id, parked.redelivery)
            elif state == "queued":
                self._count_as_injected(id, 0)
        for delivery in self._take_parked():
            self._admit(delivery)

    def keep_waits_of(self, process: object) -> None:
        """Forgets the waits of any other process. What they return, the session in this one will not have."""
        self._waits = [wait for wait in self._waits if wait.process == process]

    def _is_waited_for(self, reply_to: str | None, seq: int) -> bool:
        return any(wait.is_for(reply_to, seq) for wait in self._waits)

    def _take_parked(self) -> list[wire.Deliver]:
        parked = list(self._parked.values())
        self._parked.clear()
        return parked


def _delivery_of(send: wire.Send, wake: bool) -> wire.Deliver:
    envelope = Envelope(
        send.sender, send.id, send.ts, "dm", send.body, reply_to=send.reply_to, reply_by=send.reply_by, final=send.final
    )
    return wire.Deliver(send.id, "", envelope.render(), reply_to=_answers(send), wake=wake)


def _answers(send: wire.Send) -> str | None:
    """Gives the id for whose answer a wait would end with this message. A progress note ends none."""
    return send.reply_to if send.final else None
