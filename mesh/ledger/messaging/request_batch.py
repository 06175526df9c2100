"""The requests, answers and progress notes among a batch of sends. A batch without any costs no statement here."""

from collections import Counter
from datetime import datetime
from typing import Any

from mesh.ledger.agents.visibility import Exposure, exposes
from mesh.ledger.delivery import lifecycle, requests
from mesh.models import Agent, Delivery, Message
from mesh.protocol import limits
from mesh.protocol.errors import TransitError


class RequestBatch:
    """Collects them while the sends are decided, and records them once their messages are saved."""

    def __init__(self, now: datetime) -> None:
        self._now = now
        self._filed: list[tuple[Message, Agent | None]] = []
        self._offered: list[Message] = []
        self._dead: list[Message] = []
        self._open_before: dict[int, int] = {}
        self._made: Counter[int | None] = Counter()

    def is_full(self, asker: Agent) -> bool:
        if asker.id not in self._open_before:
            self._open_before[asker.id] = asker.requests_sent.open().count()
        return self._open_before[asker.id] + self._made[asker.id] >= limits.OPEN_REQUESTS

    def check_room(self, asker: Agent) -> None:
        if self.is_full(asker):
            advice = "wait for answers, or cancel some (see list_requests)"
            raise TransitError("rate_limited", f"You have {limits.OPEN_REQUESTS:,} open requests; {advice}.")

    def is_stale(self, message: Message, recipient: Agent) -> bool:
        """Says whether it is a request that expired in a spool, and must not be pushed before a timer sees it."""
        is_overdue = message.reply_by is not None and message.reply_by <= self._now
        return is_overdue and exposes(recipient, Exposure.WITHDRAWAL)

    def add(self, message: Message, recipient: Agent | None, replied_to: Any = None, offered: bool = False) -> None:
        """`replied_to` is the message that this one names, and `offered` says that an adapter has it already."""
        if message.reply_by or (replied_to and replied_to.reply_by):
            self._filed.append((message, recipient))
        if message.reply_by:
            self._made[message.sender_id] += 1
        if message.reply_by and offered:
            self._offered.append(message)

    def add_dead(self, message: Message) -> None:
        if message.reply_by:
            self.add(message, None)
            self._dead.append(message)

    def save(self) -> None:
        requests.note_filed(self._filed)
        if self._offered:
            lifecycle.mark_pushed(Delivery.objects.filter(message__in=self._offered))
        for message in self._dead:
            requests.mark_dead(message)
