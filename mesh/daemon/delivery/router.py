"""Gets deliveries to this host's sessions and their receipts to the hub, with the same-host short cut."""

import asyncio
import functools
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from mesh.daemon.delivery.queue import PAUSE_SECONDS, Adapter, DeliveryQueue
from mesh.daemon.hub_link import HubLink
from mesh.daemon.sessions.model import LocalAgent
from mesh.daemon.spool.outbox import Outbox
from mesh.daemon.spool.sent_log import SentLog
from mesh.protocol import limits, schedules, wire
from mesh.protocol.envelope import Envelope
from mesh.protocol.errors import TransitError
from mesh.runtime.tasks import Tasks


@dataclass(slots=True)
class Awaited:
    """A same-host message that its recipient's session does not have yet. No later one may overtake it."""

    sender: str
    key: str
    frame: wire.Send | None = None  # while the spool holds it and it may take the short cut
    at_hub: bool = False
    refused: bool = False  # by the adapter, for good


class DeliveryRouter:
    def __init__(self, sent_log: SentLog, outbox: Outbox, hub_link: HubLink, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._sent_log, self._outbox, self._hub_link = sent_log, outbox, hub_link
        self._tasks = Tasks()
        self._asking: set[str] = set()
        self._awaited: dict[str, dict[str, Awaited]] = defaultdict(dict)
        for recipient, id, sender, key in sent_log.awaited():
            self._awaited[recipient][id] = Awaited(sender, key, at_hub=True)

    def queue(self, agent: LocalAgent) -> DeliveryQueue:
        agent.queue = agent.queue or DeliveryQueue(functools.partial(self._answer, agent), self._clock)
        return agent.queue

    def attach(self, agent: LocalAgent, adapter: Adapter) -> None:
        """Whatever the last adapter did not acknowledge comes again: a new generation tells the hub so."""
        _next_generation(agent)
        self.queue(agent).attach(adapter, hub_redelivers=self._hub_link.connected)
        self.offer(agent)

    def deliver(self, agent: LocalAgent, delivery: wire.Deliver) -> None:
        """One that was sent for an earlier generation would overtake what comes again, and comes again itself."""
        if delivery.generation in (0, agent.generation):
            self.queue(agent).deliver(delivery)

    def detach(self, agent: LocalAgent) -> None:
        if agent.queue and (adapter := agent.queue.adapter):
            agent.queue.attach(None)
            adapter.hang_up()

    def hand_over(self, former: LocalAgent, agent: LocalAgent) -> None:
        """A session has become another agent, and takes its adapter and its own waiting mail along."""
        agent.queue, former.queue = self.queue(former), None
        agent.queue.answer = functools.partial(self._answer, agent)
        self._awaited[agent.id] |= self._awaited.pop(former.id, {})
        for awaited in (each for by_id in self._awaited.values() for each in by_id.values()):
            awaited.sender = agent.id if awaited.sender == former.id else awaited.sender
        self._sent_log.change_awaiter(former.id, agent.id)
        _next_generation(agent)

    def forget(self, agent: LocalAgent) -> None:
        for id in list(self._awaited.get(agent.id, ())):
            self.no_longer_awaited(agent.id, id)

    def expect(self, recipient_id: str, id: str, awaited: Awaited) -> None:
        self._awaited[recipient_id][id] = awaited

    def awaited(self, id: str) -> tuple[str, Awaited] | None:
        return next(((recipient, by_id[id]) for recipient, by_id in self._awaited.items() if id in by_id), None)

    def no_longer_awaited(self, recipient_id: str, id: str) -> None:
        by_id = self._awaited.get(recipient_id, {})
        if awaited := by_id.pop(id, None):
            self._sent_log.stop_awaiting(awaited.key, id)
        if not by_id:
            self._awaited.pop(recipient_id, None)

    def offer(self, agent: LocalAgent) -> None:
        """Injects the same-host messages that can go now without overtaking an earlier one from their sender."""
        queue, held_back, by_id = self.queue(agent), set(), self._awaited.get(agent.id, {})
        if not by_id or next(reversed(by_id.values())).at_hub:
            return  # the hub has the newest, so it has them all, and delivers them itself
        for id, awaited in by_id.items():
            if not queue.can_push():
                break
            if id in queue.outstanding or awaited.sender in held_back:
                continue
            if awaited.frame and not queue.is_awaited(awaited.frame.reply_to):
                awaited.frame.offered = True
                queue.push(_delivery(awaited.frame))
            else:
                held_back.add(awaited.sender)
        if held_back:
            self.drop_closed(agent)

    def drop_closed(self, agent: LocalAgent) -> None:
        """An entry can be closed at the hub without ever being pushed; it must not hold back the others for good."""
        if agent.id in self._awaited and self._hub_link.connected and agent.id not in self._asking:
            self._asking.add(agent.id)
            self._tasks.start(self._drop_closed(agent))

    async def _drop_closed(self, agent: LocalAgent) -> None:
        try:
            await asyncio.sleep(schedules.HOLD_SECONDS)  # most are simply on their way
            at_hub = [id for id, each in self._awaited.get(agent.id, {}).items() if each.at_hub]
            for start in range(0, len(at_hub), limits.LIST_ITEMS):
                ids = at_hub[start : start + limits.LIST_ITEMS]
                still_queued = (await self._hub_link.call(agent.name, agent.id, "still_queued", {"ids": ids}))["ids"]
                for id in set(ids) - set(still_queued):
                    self.no_longer_awaited(agent.id, id)
        except TransitError:
            pass  # the next offer asks again
        finally:
            self._asking.discard(agent.id)

    def _answer(self, agent: LocalAgent, receipt: wire.DeliverAck | wire.DeliverNak) -> None:
        receipt.agent, receipt.agent_id = agent.name, agent.id
        awaited = self._awaited.get(agent.id, {}).get(receipt.id)
        (self._outbox.add if awaited and not awaited.at_hub else self._outbox.add_ahead)(receipt)
        loop = asyncio.get_running_loop()
        if isinstance(receipt, wire.DeliverNak) and receipt.retryable:
            loop.call_later(PAUSE_SECONDS + schedules.HOLD_SECONDS, self.offer, agent)
            return
        if isinstance(receipt, wire.DeliverAck):
            self.no_longer_awaited(agent.id, receipt.id)
        elif awaited:
            del self._awaited[agent.id][receipt.id]
            awaited.refused = True  # on disk it stays awaited, or a restart would take it for injected
        if agent.id in self._awaited:
            loop.call_soon(self.offer, agent)


def _next_generation(agent: LocalAgent) -> None:
    # Starting from the time keeps it rising across restarts of the daemon.
    agent.generation = max(agent.generation + 1, int(time.time()))


def _delivery(send: wire.Send) -> wire.Deliver:
    envelope = Envelope(send.sender, send.id, send.ts, "dm", send.body, reply_to=send.reply_to)
    return wire.Deliver(send.id, "", envelope.render(), reply_to=send.reply_to)
