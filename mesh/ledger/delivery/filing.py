"""Filing messages in inboxes: the one place where entries get their numbers."""

from collections import defaultdict
from collections.abc import Iterable

from django.utils import timezone

from mesh.ledger.db import fast_sql, row_cache, wakeups
from mesh.models import Agent, Delivery, Message
from mesh.protocol.addresses import SYSTEM
from mesh.protocol.ids import new_id


class Filing:
    """Any number of messages and entries, saved in a fixed number of statements. Use it inside `@atomic`."""

    def __init__(self) -> None:
        self.now = timezone.now()
        self._messages: list[Message] = []
        self._deliveries: list[Delivery] = []

    def add(self, message: Message, recipients: Iterable[Agent]) -> list[Delivery]:
        """Files a new or stored message for these agents."""
        if message.id is None:
            self._messages.append(message)
        deliveries = [
            fast_sql.new(Delivery, message=message, agent=agent, queued_at=self.now, due_at=self.now)
            for agent in recipients
        ]
        self._deliveries += deliveries
        return deliveries

    def add_dead(self, message: Message, reason: str) -> Delivery:
        """Records a message that reached no inbox."""
        self.add(message, [])
        delivery = Delivery(message=message, state="dead", open=False, reason=reason, closed_at=self.now)
        self._deliveries.append(delivery)
        return delivery

    def add_notice(self, kind: str, to: Agent, body: str, sender: Agent | None = None, **fields: object) -> Delivery:
        """Files Transit's own words, in its own name or that of the agent they are about."""
        notice = Message(
            uid=new_id("tx"),
            kind=kind,
            from_address=sender.address if sender else SYSTEM,
            to_address=to.address,
            body=body,
            **fields,
        )
        return self.add(notice, [to])[0]

    def save(self) -> None:
        fast_sql.insert(self._messages)
        fresh: dict[int, list[Delivery]] = defaultdict(list)
        for delivery in self._deliveries:
            delivery.__dict__["message_id"] = delivery.message.id  # assigning it would drop the cached message
            if delivery.agent_id:
                fresh[delivery.agent_id].append(delivery)
        _number(fresh)
        fast_sql.insert(self._deliveries)
        wakeups.announce(wakeups.ENTRIES, fresh, fresh)
        self._messages, self._deliveries = [], []


def append_to_inbox(agent: Agent, deliveries: list[Delivery]) -> None:
    """Moves stored entries to the end of this agent's inbox."""
    for delivery in deliveries:
        delivery.agent = agent
    _number({agent.pk: deliveries})
    fast_sql.update(deliveries, "agent_id", "seq")
    wakeups.announce(wakeups.ENTRIES, [agent.pk])


def _number(by_agent: dict[int, list[Delivery]]) -> None:
    # The counters are read afresh: callers may hold several instances of one agent, or an old one.
    agents = row_cache.fetch(Agent, "id", by_agent)
    for agent in agents:
        for delivery in by_agent[agent.id]:
            delivery.seq = agent.last_seq = agent.last_seq + 1
    fast_sql.update(agents, "last_seq")
