"""What adapters answer: the session has the message, or would not take it."""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.utils import timezone

from mesh.ledger.agents.callers import Caller, find_callers
from mesh.ledger.db import fast_sql, wakeups
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import dead_letters
from mesh.models import Attempt, Delivery, Message
from mesh.protocol import limits, schedules

_CHANGED = (
    *("state", "open", "reason", "attempts", "injections"),
    *("due_at", "remind_at", "injected_at", "reminded_at", "closed_at"),
)


class Receipt(NamedTuple):
    recipient: Caller
    id: str
    redelivery: int | None = None
    refusal: str | None = None
    retryable: bool = True


@atomic
def record_all(receipts: list[Receipt]) -> list[None]:
    """A receipt that is late, repeated or about somebody else's mail changes nothing."""
    agents = find_callers({receipt.recipient for receipt in receipts})
    # Nearly every batch only says that some queued messages were injected, which needs nothing read.
    if all(each.refusal is None and not each.redelivery and each.recipient in agents for each in receipts):
        injected = {(agents[each.recipient].id, each.id) for each in receipts}
        if fast_sql.close_injected(injected, timezone.now()) == len(injected):
            return [None] * len(receipts)
    messages = {
        m.uid: m for m in fast_sql.values_list(Message, ("id", "uid", "kind", "room_id"), uid={r.id for r in receipts})
    }
    found = fast_sql.fetch(
        Delivery, message_id=[m.id for m in messages.values()], agent_id={agent.pk for agent in agents.values()}
    )
    deliveries = {(delivery.message_id, delivery.agent_id): delivery for delivery in found}
    batch = _Batch()
    for receipt in receipts:
        message, agent = messages.get(receipt.id), agents.get(receipt.recipient)
        if message and agent and (delivery := deliveries.get((message.id, agent.pk))):
            if receipt.refusal is None:
                batch.acknowledge(delivery, message.kind, message.room_id, receipt.redelivery)
            else:
                batch.refuse(delivery, receipt.refusal, receipt.retryable)
    batch.save()
    return [None] * len(receipts)


def next_reminder(delivery: Delivery, since: datetime) -> datetime | None:
    base = settings.TRANSIT["redelivery_seconds"]
    delay = schedules.reminder_delay(base, max(delivery.injections, 1), read=delivery.read_at is not None)
    return None if delay is None else since + timedelta(seconds=delay)


class _Batch:
    def __init__(self) -> None:
        self._now = timezone.now()
        self._changed: dict[int, Delivery] = {}
        self._timeline: list[Attempt] = []
        self._given_up: list[Delivery] = []
        self._rescheduled: set[int | None] = set()

    def acknowledge(self, delivery: Delivery, kind: str, room_key: int | None, redelivery: int | None) -> None:
        awaited = delivery.due_at or (delivery.remind_at and (redelivery or delivery.remind_at <= self._now))
        if redelivery not in (None, delivery.injections) or (delivery.injections and not awaited):
            return
        self._changed[delivery.pk] = delivery
        delivery.injections += 1
        delivery.injected_at = delivery.injected_at or self._now
        if not delivery.open:
            return
        delivery.due_at, delivery.reason = None, ""
        if delivery.state == Delivery.State.QUEUED:
            delivery.state = "injected"
        if kind == Message.Kind.CHANNEL:
            self._schedule_reminder(delivery)
            return
        delivery.open, delivery.closed_at = False, self._now
        if kind == Message.Kind.ROOM_BACKLOG:
            self._close_backlog(delivery, room_key)

    def refuse(self, delivery: Delivery, code: str, retryable: bool) -> None:
        if not (delivery.due_at or delivery.remind_at):
            return
        # The code ends up in a notice, which holds Transit's own words and no adapter's.
        code = code if re.fullmatch(r"[a-z][a-z0-9_]{0,39}", code) else "refused"
        held = retryable and code in schedules.HOLDS
        if not held or code != delivery.reason:
            self._timeline.append(Attempt(delivery=delivery, kind="hold" if held else "refusal", detail=code))
        delivery.reason, delivery.attempts = code, delivery.attempts + (not held)
        due = self._now + timedelta(
            seconds=schedules.HOLD_SECONDS if held else schedules.retry_delay(delivery.attempts)
        )
        if delivery.due_at:
            delivery.due_at = due
        else:
            delivery.remind_at = due
        self._changed[delivery.pk] = delivery
        self._rescheduled.add(delivery.agent_id)
        if not retryable:
            self._given_up.append(delivery)
        elif delivery.attempts >= limits.DELIVERY_ATTEMPTS:
            delivery.reason = dead_letters.TOO_MANY_ATTEMPTS
            self._given_up.append(delivery)

    def save(self) -> None:
        fast_sql.update(self._changed.values(), *_CHANGED)
        fast_sql.insert(self._timeline)
        for reason in {delivery.reason for delivery in self._given_up}:
            dead_letters.bury([delivery.pk for delivery in self._given_up if delivery.reason == reason], reason)
        wakeups.announce(wakeups.DELIVERIES, self._rescheduled)

    def _schedule_reminder(self, delivery: Delivery) -> None:
        if delivery.injections > 1:
            delivery.reminded_at = self._now
            self._timeline.append(Attempt(delivery=delivery, kind="reminder", detail=str(delivery.injections - 1)))
        readers = Delivery.objects.filter(message=delivery.message_id, read_at__isnull=False)
        read_by_another = not delivery.read_at and readers.exists()
        delivery.remind_at = None if read_by_another else next_reminder(delivery, self._now)
        self._rescheduled.add(delivery.agent_id)

    def _close_backlog(self, notice: Delivery, room_key: int | None) -> None:
        """The notice was pushed in place of these posts."""
        posts = Delivery.objects.filter(agent=notice.agent_id, open=True, due_at=None, message__kind="room")
        posts.filter(message__room=room_key, seq__lt=notice.seq).update(
            state=Delivery.State.INJECTED, open=False, reason=Message.Kind.ROOM_BACKLOG, closed_at=self._now
        )
