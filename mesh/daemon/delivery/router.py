"""Connects each agent's delivery queue with the hub, the disk and the timers. The rules of order are the queue's."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator

from mesh.daemon.delivery.queue import Adapter, DeliveryQueue, Receipt, SameHostMessage
from mesh.daemon.hub_link import HubLink
from mesh.daemon.sessions.model import LocalAgent
from mesh.daemon.sessions.names import Names
from mesh.daemon.spool.outbox import Outbox
from mesh.daemon.spool.sent_log import SentLog
from mesh.protocol import limits, schedules
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import wire
from mesh.runtime.tasks import Tasks

_Question = Callable[[LocalAgent], Awaitable[None]]


class DeliveryRouter:
    """Routes deliveries to local sessions, and their receipts to the hub."""

    def __init__(
        self, names: Names, sent_log: SentLog, outbox: Outbox, hub_link: HubLink, clock: Callable[[], float]
    ) -> None:
        self._names = names
        self._sent_log = sent_log
        self._outbox = outbox
        self._hub_link = hub_link
        self._clock = clock
        self._tasks = Tasks()
        self._open_questions: set[tuple[_Question, LocalAgent]] = set()
        for recipient_id, id, sender_id, key in sent_log.awaited():
            if recipient := names.by_id.get(recipient_id):
                self.expect(recipient, SameHostMessage(id, sender_id, key, is_at_hub=True))

    def queue(self, agent: LocalAgent) -> DeliveryQueue:
        if not agent.queue:
            agent.queue = DeliveryQueue(self._clock, functools.partial(self._send_receipt, agent))
        return agent.queue

    def attach(self, agent: LocalAgent, adapter: Adapter) -> None:
        self.queue(agent).keep_waits_of(agent.process)
        self.queue(agent).attach(adapter, _least_generation(), hub_redelivers=self._hub_link.connected)
        self.offer(agent)

    def detach(self, agent: LocalAgent) -> None:
        if agent.queue and (adapter := agent.queue.adapter):
            agent.queue.detach()
            adapter.hang_up()

    def deliver(self, delivery: wire.Deliver) -> None:
        agent = self._names.by_id.get(delivery.agent_id) if delivery.agent_id else self._names.holder(delivery.agent)
        if agent:
            self.queue(agent).deliver(delivery)

    def hear_of_quiet(self, word: wire.QuietHeld) -> None:
        if agent := self._names.by_id.get(word.agent_id):
            queue = self.queue(agent)
            if word.held or queue.hub_holds_quiet:
                self.drop_closed(agent)
            queue.hub_holds_quiet = word.held

    def hand_over(self, former: LocalAgent, agent: LocalAgent) -> None:
        """Moves a session's adapter and its waiting mail to the agent that the session has become."""
        with_adapter, without = (agent, former) if agent.session else (former, agent)
        queue = self.queue(with_adapter)
        queue.take_over(self.queue(without), _least_generation())
        queue.answer = functools.partial(self._send_receipt, agent)
        former.queue = None
        agent.queue = queue
        for message in self.same_host_messages():
            if message.sender_id == former.id:
                message.sender_id = agent.id
        self._sent_log.change_awaiter(former.id, agent.id)

    def forget(self, agent: LocalAgent) -> None:
        """Stops expecting any same-host message for an agent that is gone."""
        self._stop_expecting(agent, list(self.queue(agent).same_host))

    def expect(self, recipient: LocalAgent, message: SameHostMessage) -> None:
        self.queue(recipient).expect(message)

    def withdraw(self, id: str) -> None:
        """Stops expecting a same-host message that will not come under this id."""
        for agent in self._names.agents():
            if agent.queue:
                self._stop_expecting(agent, [id])

    def same_host_messages(self) -> Iterator[SameHostMessage]:
        for agent in self._names.agents():
            if agent.queue:
                yield from agent.queue.same_host.values()

    def offer(self, agent: LocalAgent) -> None:
        """Lets the agent's same-host messages take the short cut, as far as they can."""
        if self.queue(agent).offer():
            self.drop_closed(agent)

    def drop_closed(self, agent: LocalAgent) -> None:
        """Stops expecting what the hub has closed without pushing it, which would hold back the rest for good."""
        if agent.queue and agent.queue.same_host:
            self._ask(self._drop_closed, agent)

    def _send_receipt(self, agent: LocalAgent, receipt: Receipt, message: SameHostMessage | None) -> None:
        receipt.agent = agent.name
        receipt.agent_id = agent.id
        if message and not message.is_at_hub:
            self._outbox.add(receipt)  # The hub must get the send first.
        else:
            self._outbox.add_ahead(receipt)
        # A message that is refused for good stays awaited on disk, or a restart would take it for injected.
        if message and message.is_injected:
            self._sent_log.stop_awaiting(message.key, message.id)

        loop = asyncio.get_running_loop()
        if isinstance(receipt, wire.DeliverNak) and receipt.retryable:
            self._ask(self._confirm_refusals, agent)
            loop.call_later(schedules.REFUSAL_PAUSE_SECONDS + schedules.HOLD_SECONDS, self.offer, agent)
        elif self.queue(agent).same_host:
            loop.call_soon(self.offer, agent)

    def _stop_expecting(self, agent: LocalAgent, ids: Iterable[str]) -> None:
        for id in ids:
            if message := self.queue(agent).same_host.pop(id, None):
                self._sent_log.stop_awaiting(message.key, id)

    def _ask(self, question: _Question, agent: LocalAgent) -> None:
        """Puts a question to the hub in the background, unless it is open already or the hub is away."""

        async def ask() -> None:
            # If the hub does not answer, the next message that is held back asks again.
            with contextlib.suppress(TransitError):
                try:
                    await question(agent)
                finally:
                    self._open_questions.remove((question, agent))

        if self._hub_link.connected and (question, agent) not in self._open_questions:
            self._open_questions.add((question, agent))
            self._tasks.start(ask())

    async def _confirm_refusals(self, agent: LocalAgent) -> None:
        # The hub answers a call after all that was sent before it, so an empty question shows what it has heard.
        while number := self.queue(agent).latest_unheard_refusal():
            await self._still_queued(agent, [])
            self.queue(agent).hub_has_heard(number)

    async def _drop_closed(self, agent: LocalAgent) -> None:
        await asyncio.sleep(schedules.HOLD_SECONDS)  # Most are simply on their way.
        at_hub = [message.id for message in self.queue(agent).same_host.values() if message.is_at_hub]
        for start in range(0, len(at_hub), limits.LIST_ITEMS):
            ids = at_hub[start : start + limits.LIST_ITEMS]
            self._stop_expecting(agent, set(ids) - await self._still_queued(agent, ids))

    async def _still_queued(self, agent: LocalAgent, ids: list[str]) -> set[str]:
        answer = await self._hub_link.call(agent.name, agent.id, "still_queued", {"ids": ids})
        return set(answer["ids"])


def _least_generation() -> int:
    # Starting from the time keeps generations rising across restarts of the daemon.
    return int(time.time())
