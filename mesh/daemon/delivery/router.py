"""Gets deliveries to this host's sessions and their receipts to the hub, with the same-host short cut."""

import asyncio
import functools
import time
from collections import defaultdict
from dataclasses import dataclass

from mesh.daemon.delivery import queue
from mesh.daemon.delivery.queue import Adapter, Mailbox
from mesh.daemon.hub_link import Uplink
from mesh.daemon.sessions.model import LocalAgent
from mesh.daemon.spool.outbox import Outbox
from mesh.daemon.spool.sent_log import Keys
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


class Post:
    def __init__(self, keys: Keys, outbox: Outbox, uplink: Uplink) -> None:
        self._keys, self._outbox, self._uplink = keys, outbox, uplink
        self._tasks = Tasks()
        self._asking: set[str] = set()
        self._awaited: dict[str, dict[str, Awaited]] = defaultdict(dict)
        for recipient, id, sender, key in keys.awaited():
            self._awaited[recipient][id] = Awaited(sender, key, at_hub=True)

    def mailbox(self, agent: LocalAgent) -> Mailbox:
        agent.mailbox = agent.mailbox or Mailbox(functools.partial(self._answer, agent))
        return agent.mailbox

    def attach(self, agent: LocalAgent, adapter: Adapter) -> None:
        """Whatever the last adapter did not acknowledge comes again: a new generation tells the hub so."""
        _next_generation(agent)
        self.mailbox(agent).attach(adapter, hub_redelivers=self._uplink.connected)
        self.offer(agent)

    def deliver(self, agent: LocalAgent, delivery: wire.Deliver) -> None:
        """One that was sent for an earlier generation would overtake what comes again, and comes again itself."""
        if delivery.generation in (0, agent.generation):
            self.mailbox(agent).deliver(delivery)

    def detach(self, agent: LocalAgent) -> None:
        if agent.mailbox and (adapter := agent.mailbox.adapter):
            agent.mailbox.attach(None)
            adapter.hang_up()

    def hand_over(self, former: LocalAgent, agent: LocalAgent) -> None:
        """A session has become another agent, and takes its adapter and its own waiting mail along."""
        agent.mailbox, former.mailbox = self.mailbox(former), None
        agent.mailbox.answer = functools.partial(self._answer, agent)
        self._awaited[agent.id] |= self._awaited.pop(former.id, {})
        for awaited in (each for by_id in self._awaited.values() for each in by_id.values()):
            awaited.sender = agent.id if awaited.sender == former.id else awaited.sender
        self._keys.change_awaiter(former.id, agent.id)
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
            self._keys.stop_awaiting(awaited.key, id)
        if not by_id:
            self._awaited.pop(recipient_id, None)

    def offer(self, agent: LocalAgent) -> None:
        """Injects the same-host messages that can go now without overtaking an earlier one from their sender."""
        mailbox, held_back, by_id = self.mailbox(agent), set(), self._awaited.get(agent.id, {})
        if not by_id or next(reversed(by_id.values())).at_hub:
            return  # the hub has the newest, so it has them all, and delivers them itself
        for id, awaited in by_id.items():
            if not mailbox.can_push():
                break
            if id in mailbox.outstanding or awaited.sender in held_back:
                continue
            if awaited.frame and not mailbox.is_awaited(awaited.frame.reply_to):
                awaited.frame.offered = True
                mailbox.push(_delivery(awaited.frame))
            else:
                held_back.add(awaited.sender)
        if held_back:
            self.drop_closed(agent)

    def drop_closed(self, agent: LocalAgent) -> None:
        """An entry can be closed at the hub without ever being pushed; it must not hold back the others for good."""
        if agent.id in self._awaited and self._uplink.connected and agent.id not in self._asking:
            self._asking.add(agent.id)
            self._tasks.start(self._drop_closed(agent))

    async def _drop_closed(self, agent: LocalAgent) -> None:
        try:
            await asyncio.sleep(schedules.HOLD_SECONDS)  # most are simply on their way
            at_hub = [id for id, each in self._awaited.get(agent.id, {}).items() if each.at_hub]
            for start in range(0, len(at_hub), limits.LIST_ITEMS):
                ids = at_hub[start : start + limits.LIST_ITEMS]
                still_queued = (await self._uplink.call(agent.name, agent.id, "still_queued", {"ids": ids}))["ids"]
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
            loop.call_later(queue.PAUSE_SECONDS + schedules.HOLD_SECONDS, self.offer, agent)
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
