"""Pushes deliveries to a host's agents, in order, and never more than a window ahead of their receipts."""

import asyncio
import functools
from collections.abc import Callable
from datetime import datetime

from django.utils import timezone

from mesh.hub.app import hub
from mesh.hub.hosts.downlink import Pushed
from mesh.ledger.db import wakeups
from mesh.ledger.db.wakeups import Change
from mesh.ledger.delivery import due, wake_limit
from mesh.ledger.delivery.rendering import render_envelope
from mesh.models import Agent, Delivery
from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import wire

Emit = Callable[[Pushed], None]


class Lane:
    """Pushes one agent's deliveries to its adapter, for as long as that adapter's connection lasts.

    A lane that is caught up pushes a new delivery straight from its wake-up. Otherwise it refills: it asks the
    ledger what is due. Refills run on the writer's thread, so their results and the wake-ups arrive in one order.
    """

    def __init__(self, agent: Agent, entry: wire.RosterEntry, emit: Emit) -> None:
        self.agent = agent
        self.generation = entry.generation
        self.seen_up_to = 0  # It knows of every entry up to this seq.
        self._keeps_quiet = entry.keeps_quiet
        self._holds_quiet: bool | None = None  # This is what the daemon was last told.
        self._emit = emit
        self._in_flight: set[str] = set()  # These ids were pushed, and have no receipt yet.
        self._quiet_in_flight: set[str] = set()
        self._caught_up_to: int | None = None  # With a seq, nothing waits in the ledger, and the next can go at once.
        self._reminders_wait = False
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False
        self._refilling = False
        # These three record what happens during a refill, whose result may not show it.
        self._refill_again = False
        self._slot_freed = False
        self._newest_seq = 0
        hub.wakeups.subscribe(wakeups.ENTRIES, agent.pk, self._inbox_grew)
        hub.wakeups.subscribe(wakeups.DELIVERIES, agent.pk, self._deliveries_changed)
        self.refill()

    def close(self) -> None:
        self._closed = True
        self._wake_at(None)
        hub.wakeups.unsubscribe(wakeups.ENTRIES, self.agent.pk, self._inbox_grew)
        hub.wakeups.unsubscribe(wakeups.DELIVERIES, self.agent.pk, self._deliveries_changed)

    def update(self, agent: Agent) -> None:
        """Takes the agent's new name and status."""
        self.agent = agent
        if self._reminders_wait and agent.status != Agent.Status.BUSY:
            self.refill()

    def already_offered(self, id: str, wake: bool = True) -> None:
        """Counts a same-host message as in flight, since its daemon has offered it to the adapter."""
        self._in_flight.add(id)
        hub.pushed.add(self.agent.pk, id)
        if not wake:
            self._quiet_in_flight.add(id)

    def answered(self, id: str) -> None:
        """Frees the slot of a delivery whose receipt has been committed."""
        self._in_flight.discard(id)
        self._quiet_in_flight.discard(id)
        hub.pushed.discard(self.agent.pk, id)
        if self._refilling:
            self._slot_freed = True
        elif self._caught_up_to is None:
            self.refill()

    def refill(self) -> None:
        """Asks the ledger what is due, and pushes it. One refill runs at a time."""
        if self._refilling:
            self._refill_again = True
            return
        self._refilling = True
        self._slot_freed = False
        self._caught_up_to = None
        asked = frozenset(self._in_flight)
        busy = self.agent.status == Agent.Status.BUSY
        work = functools.partial(due.due_for, self.agent.pk, asked, busy, bool(self._keeps_quiet))
        hub.writer.submit(work, functools.partial(self._refilled, asked))

    def _refilled(self, asked: frozenset[str], due: due.Due | TransitError) -> None:
        again = self._refill_again
        self._refilling = self._refill_again = False
        if self._closed or isinstance(due, TransitError):
            self.seen_up_to = 0
            return  # After a failure, the sweep tries again.
        if due.unanswered - self._in_flight:
            # It took for in flight what had been refused and was due again already, so later ones would overtake that.
            self.refill()
            return
        self._in_flight -= asked - due.unanswered
        self._quiet_in_flight &= self._in_flight
        for delivery in due.deliveries:
            self._push(delivery)
        # The daemon keeps copies of some quiet messages, and each word has it check which of them are still open.
        if due.holds_quiet or self._holds_quiet is not False:
            self._tell_of_quiet(due.holds_quiet)
        self.seen_up_to = due.last_seq
        self._caught_up_to = due.caught_up_to
        self._reminders_wait = due.reminders_wait
        self._wake_at(due.next_at)
        can_take_news = due.is_caught_up or due.holds_quiet
        behind = (can_take_news and due.last_seq < self._newest_seq) or (self._slot_freed and not due.is_caught_up)
        if again or behind or due.has_more or (self._reminders_wait and self.agent.status != Agent.Status.BUSY):
            self.refill()

    def _inbox_grew(self, change: Change) -> None:
        fresh = change.fresh.get(self.agent.pk)
        if not fresh:
            self.refill()
        elif self._refilling:
            self._newest_seq = fresh[-1].seq or 0
        else:
            self._push_fresh(fresh)

    def _push_fresh(self, fresh: list[Delivery]) -> None:
        for place, delivery in enumerate(fresh):
            is_next = self._caught_up_to is not None and delivery.seq == self._caught_up_to + 1
            if not is_next or not (self._has_room_for(delivery) or delivery.message.uid in self._in_flight):
                self._fall_behind(fresh[place:])
                return
            self._caught_up_to = self.seen_up_to = delivery.seq or 0
            self._push(delivery)

    def _fall_behind(self, unpushed: list[Delivery]) -> None:
        self._caught_up_to = None
        if any(map(self._has_room_for, unpushed)):
            self.refill()
        if not self._holds_quiet and not all(delivery.wake for delivery in unpushed):
            self._tell_of_quiet(True)

    def _has_room_for(self, delivery: Delivery) -> bool:
        if delivery.wake:
            return len(self._in_flight) - len(self._quiet_in_flight) < limits.DELIVERY_WINDOW
        return bool(self._keeps_quiet) and len(self._in_flight) < limits.DELIVERY_WINDOW

    def _tell_of_quiet(self, are_held: bool) -> None:
        self._holds_quiet = are_held
        if self._keeps_quiet is not None:
            self._emit(wire.QuietHeld(self.agent.uid, are_held))

    def _deliveries_changed(self, change: Change) -> None:
        self.refill()

    def _push(self, delivery: Delivery) -> None:
        message = delivery.message
        if not delivery.wake:
            self._quiet_in_flight.add(message.uid)
        if message.uid in self._in_flight:
            return
        self._in_flight.add(message.uid)
        hub.pushed.add(self.agent.pk, message.uid)
        self._emit(
            wire.Deliver(
                id=message.uid,
                agent=self.agent.name,
                agent_id=self.agent.uid,
                envelope=render_envelope(delivery, delivery.injections),
                redelivery=delivery.injections,
                seq=delivery.seq or 0,
                reply_to=message.reply_to if message.final else None,  # A progress note ends no wait.
                generation=self.generation,
                wake=delivery.wake,
                counted=delivery.wake and wake_limit.applies(message, self.agent),
            )
        )

    def _wake_at(self, moment: datetime | None) -> None:
        if self._timer:
            self._timer.cancel()
        if moment:
            self._timer = asyncio.get_running_loop().call_later((moment - timezone.now()).total_seconds(), self.refill)


class Dispatcher:
    """Keeps a lane for each agent with an adapter on one host's link."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._lanes: dict[str, Lane] = {}

    def follow(self, roster: wire.Roster, agents: list[Agent | None]) -> None:
        """Opens and closes lanes to match a roster. A new adapter gets a new lane, which pushes everything again."""
        if not roster.partial:
            for uid in self._lanes.keys() - {agent.uid for agent in agents if agent}:
                self._lanes.pop(uid).close()
        for entry, agent in zip(roster.agents, agents, strict=True):
            uid = agent.uid if agent else entry.agent_id or ""
            lane = self._lanes.get(uid)
            has_adapter = agent and agent.push and not entry.by_line
            if lane and agent and has_adapter and (lane.agent, lane.generation) == (agent, entry.generation):
                lane.update(agent)
                continue
            if lane:
                self._lanes.pop(uid).close()
            if agent and has_adapter and len(self._lanes) < limits.LIVE_AGENTS_PER_HOST:
                self._lanes[uid] = Lane(agent, entry, self._emit)

    def lane(self, uid: str | None, address: str = "") -> Lane | None:
        if uid:
            return self._lanes.get(uid)
        return next((lane for lane in self._lanes.values() if lane.agent.address == address), None)

    def refill(self, agent_pks: set[int]) -> None:
        for lane in self._lanes.values():
            if lane.agent.pk in agent_pks:
                lane.refill()

    def refill_if_behind(self, seqs: dict[int, int]) -> None:
        """Refills the lanes that do not know of the entry with this seq, which is given by their agent's pk."""
        for lane in self._lanes.values():
            if seqs.get(lane.agent.pk, 0) > lane.seen_up_to:
                lane.refill()

    def close(self) -> None:
        self.follow(wire.Roster([]), [])
