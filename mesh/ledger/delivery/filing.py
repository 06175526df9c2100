"""Files messages in inboxes. This is the one place where entries and posts get their numbers."""

from collections import defaultdict

from django.utils import timezone

from mesh.ledger.db import fast_sql, row_cache, wakeups
from mesh.ledger.delivery import kinds, lifecycle, placing, wake_limit
from mesh.ledger.delivery.routes import Routes
from mesh.models import Agent, Delivery, Message, Room
from mesh.protocol.addresses import OPERATOR, SYSTEM
from mesh.protocol.ids import new_id

_MOVED_AT_ONCE = 200


class Filing:
    """Collects any number of messages and deliveries, and saves them in a fixed number of statements.

    Use it inside `@atomic`. To file a post, or anything for a room, give it the `routes` that lead there.
    """

    def __init__(self, routes: Routes | None = None) -> None:
        self.now = timezone.now()
        self._routes = routes or Routes()
        self._messages: dict[str, Message] = {}
        self._deliveries: list[Delivery] = []
        self._rooms_posted_to: set[Room] = set()

    def file(self, message: Message, target: Agent | Room) -> list[Delivery]:
        """Files a new or stored message for an agent or a room. Sends, events, notices and requeues all come here."""
        is_post = kinds.of(message).is_post
        # A room's message keeps the room's address when it is filed again for a single agent.
        if not message.to_address.startswith("#"):
            message.to_address = target.address
        if is_post and isinstance(target, Room):
            target.last_seq += 1
            message.room = target
            message.room_seq = target.last_seq
            self._rooms_posted_to.add(target)
        self._messages[message.uid] = message

        deliveries = []
        for recipient, wake in self._routes.recipients(message, target, self.now):
            delivery = lifecycle.new_queued(message, recipient, self.now, wake)
            if is_post and (sender := message.sender):
                delivery.answer_in_room = not self._routes.relations.may_write(recipient, sender)
            if not message.chat_id and recipient.address == OPERATOR:
                placing.place_notice(message, self.now)
            deliveries.append(delivery)
        self._deliveries += deliveries
        return deliveries

    def file_notice(
        self, kind: Message.Kind, to: Agent, body: str, about: Agent | None = None, **fields: object
    ) -> None:
        """Files Transit's own words, in its own name or in that of the agent that they are about.

        It is quiet if its kind is, or with `wake=False`.
        """
        from_address = about.address if about else SYSTEM
        self.file(Message(uid=new_id("tx"), kind=kind, from_address=from_address, body=body, **fields), to)

    def file_unrouted(self, message: Message) -> None:
        """Records a message that waits for the hub to learn of its address."""
        self._messages[message.uid] = message
        self._deliveries.append(lifecycle.new_unrouted(message, self.now))

    def file_dead(self, message: Message, reason: str) -> None:
        """Records a message that reached no inbox."""
        self._messages[message.uid] = message
        self._deliveries.append(lifecycle.new_dead(message, reason, self.now))

    def save(self) -> None:
        """Saves everything, and wakes the recipients. Call it once."""
        fast_sql.update(self._rooms_posted_to, "last_seq")
        fast_sql.update(self._routes.passed_over, "missed_from", "missed_only_quiet")
        new = [message for message in self._messages.values() if message.id is None]
        stored = [message for message in self._messages.values() if message.id is not None]
        fast_sql.insert(new)
        for message in stored:
            message.save(update_fields=["to_address", "room", "room_seq", "chat", "aside_in"])
        by_agent: dict[int, list[Delivery]] = defaultdict(list)
        for delivery in self._deliveries:
            delivery.__dict__["message_id"] = delivery.message.id  # Assigning it would drop the cached message.
            if delivery.agent_id:
                by_agent[delivery.agent_id].append(delivery)
        _number(by_agent)
        wake_limit.enforce(self._deliveries, self.now)
        fast_sql.insert(self._deliveries)
        wakeups.announce(wakeups.ENTRIES, by_agent, fresh=by_agent)


def move_to_inbox(agent: Agent, deliveries: list[Delivery]) -> None:
    """Moves stored deliveries to the end of this agent's inbox."""
    for delivery in deliveries:
        delivery.agent = agent
    _number({agent.pk: deliveries})
    Delivery.objects.bulk_update(deliveries, ["agent", "seq"], batch_size=_MOVED_AT_ONCE)
    wakeups.announce(wakeups.ENTRIES, [agent.pk])


def _number(by_agent: dict[int, list[Delivery]]) -> None:
    # The counters are read afresh, because a caller may hold several instances of one agent, or an old one.
    agents = row_cache.fetch(Agent, "id", by_agent)
    for agent in agents:
        for delivery in by_agent[agent.id]:
            delivery.seq = agent.last_seq = agent.last_seq + 1
    fast_sql.update(agents, "last_seq")
