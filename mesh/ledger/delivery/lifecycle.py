"""The state machine of a delivery. No other module writes the fields in `STATE_FIELDS`.

    Transition       From               To
    new_queued                          queued
    new_unrouted                        queued, but in no inbox and not due
    new_dead                            dead
    new_posted                          handled, in no inbox
    mark_pushed      queued             the same, and with an adapter until that refuses it
    mark_announced   queued             the same; its agent is woken by the tmux line, and reads it by itself
    mark_injected    queued             injected; closed, unless its kind must be settled
                     injected, read     the same, with one more reminder counted
    mark_refused     any open state     the same, and due again later
    mark_backlogged  queued             queued but not due; its backlog notice's injection closes it
    mark_read        any open state     read
    mark_in_progress read               the same, with its next reminder counted from now
    mark_replied     any open state     replied, closed
    mark_handled     open, or injected  handled, closed
    mark_dead        any open state     dead, closed
    mark_dismissed   dead               the same, and off the operator's list
    mark_withdrawn   any open state     handled, closed
    mark_posted      in no inbox        handled, closed
    requeue          any unsettled      queued

An open delivery still asks something of its agent. `due_at` is when its first injection is due, and `remind_at`
when the next reminder is. A closed delivery has neither. Every function here runs inside `@atomic`.
"""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from enum import StrEnum

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from mesh.ledger.db import fast_sql, wakeups
from mesh.ledger.delivery import kinds
from mesh.models import Agent, Attempt, Delivery, Message
from mesh.protocol import limits, schedules

State = Delivery.State

_SET_BY_RECEIPTS = (
    "state",
    "open",
    "reason",
    "attempts",
    "injections",
    "due_at",
    "remind_at",
    "pushed_at",
    "injected_at",
    "reminded_at",
    "closed_at",
)
STATE_FIELDS = (*_SET_BY_RECEIPTS, "queued_at", "read_at", "dismissed_at")
_REFUSAL_CODE = re.compile(r"[a-z][a-z0-9_]{0,39}")


class Reason(StrEnum):
    """Why a delivery ended. Its `reason` may also hold the code of an adapter's refusal or of a rejected send."""

    CANCELLED = "cancelled"
    CALLED_OFF = "called_off"
    DEADLINE = "deadline"
    EXPIRED = "expired"
    RELEASED = "released"
    FORGOTTEN = "forgotten"
    REVOKED = "revoked"
    TOO_MANY_ATTEMPTS = "too_many_attempts"
    NO_ROUTE = "no_route"
    EMPTY_ROOM = "empty_room"
    NOT_MEMBER = "not_member"
    CONTACT_REQUIRED = "contact_required"
    WITHDRAWN = "withdrawn"
    IN_BACKLOG = "room.backlog"
    TMUX_LINE = "tmux_line"  # This one says why a delivery is still queued.


class Batch:
    """Collects what receipts change in memory, so that any number of them are saved in one statement."""

    def __init__(self) -> None:
        self.now = timezone.now()
        self.changed: dict[int, Delivery] = {}
        self.timeline: list[Attempt] = []
        self.rescheduled_agent_pks: set[int | None] = set()
        self.exhausted: list[Delivery] = []  # These get no further attempt, and the caller makes dead letters of them.
        self.crossed: list[Delivery] = []  # These died on their way, and their sessions have them all the same.

    def save(self) -> None:
        fast_sql.update(self.changed.values(), *_SET_BY_RECEIPTS)
        fast_sql.insert(self.timeline)
        wakeups.announce(wakeups.DELIVERIES, self.rescheduled_agent_pks)


def new_queued(message: Message, agent: Agent, now: datetime, wake: bool) -> Delivery:
    """Makes an unsaved delivery that is due at once."""
    return fast_sql.new(Delivery, message=message, agent=agent, queued_at=now, due_at=now, wake=wake)


def new_unrouted(message: Message, now: datetime) -> Delivery:
    """Makes an unsaved delivery that waits for the hub to learn of its address."""
    return Delivery(message=message, queued_at=now, wake=message.wake)


def new_dead(message: Message, reason: str, now: datetime) -> Delivery:
    """Makes an unsaved dead letter for a message that reached no inbox."""
    return Delivery(message=message, state=State.DEAD, open=False, reason=reason, queued_at=now, closed_at=now)


def new_posted(post: Message) -> Delivery:
    """Makes a delivery that is never saved, by which the operator is shown a post that nobody was told of."""
    return Delivery(message=post, state=State.HANDLED, open=False)


def mark_pushed(deliveries: QuerySet[Delivery]) -> None:
    deliveries.filter(state=State.QUEUED, pushed_at=None).update(pushed_at=timezone.now())


def mark_announced(deliveries: QuerySet[Delivery]) -> None:
    deliveries.filter(state=State.QUEUED).update(reason=Reason.TMUX_LINE)


def mark_injected(batch: Batch, delivery: Delivery, redelivery: int | None) -> None:
    """Records that the session has the message. A late or repeated acknowledgement changes nothing."""
    if not _awaits_acknowledgement(delivery, redelivery, batch.now):
        return
    batch.changed[delivery.id] = delivery
    delivery.injections += 1
    delivery.injected_at = delivery.injected_at or batch.now
    if not delivery.open:  # It was closed while it was on its way, so only the injection is counted.
        if delivery.state == State.DEAD:
            batch.crossed.append(delivery)
        return
    delivery.due_at = None
    delivery.reason = ""
    if delivery.state == State.QUEUED:
        delivery.state = State.INJECTED

    behaviour = kinds.of(delivery.message)
    if not behaviour.must_be_settled:
        delivery.open = False
        delivery.closed_at = batch.now
    elif behaviour.is_reminded:
        _schedule_reminder(batch, delivery)
    if behaviour.closes_backlog:
        _close_backlog(delivery, batch.now)


def mark_refused(batch: Batch, delivery: Delivery, code: str, retryable: bool) -> None:
    """Puts off a delivery that its adapter refused. A hold costs no attempt, and nor does a quiet delivery."""
    if not (delivery.due_at or delivery.remind_at):
        return
    if not _REFUSAL_CODE.fullmatch(code):  # The code ends up in a notice, which holds only Transit's own words.
        code = "refused"
    if retryable and (code in schedules.HOLDS or not delivery.wake):
        if code != delivery.reason:
            batch.timeline.append(Attempt(delivery=delivery, kind=Attempt.Kind.HOLD, detail=code))
        again_at = batch.now + timedelta(seconds=schedules.HOLD_SECONDS)
    else:
        batch.timeline.append(Attempt(delivery=delivery, kind=Attempt.Kind.REFUSAL, detail=code))
        delivery.attempts += 1
        again_at = batch.now + timedelta(seconds=schedules.retry_delay(delivery.attempts))

    delivery.reason = code
    delivery.pushed_at = None
    if delivery.due_at:
        delivery.due_at = again_at
    else:
        delivery.remind_at = again_at
    batch.changed[delivery.id] = delivery
    batch.rescheduled_agent_pks.add(delivery.agent_id)
    if not retryable:
        batch.exhausted.append(delivery)
    elif delivery.attempts >= limits.DELIVERY_ATTEMPTS:
        delivery.reason = Reason.TOO_MANY_ATTEMPTS
        batch.exhausted.append(delivery)


def mark_backlogged(posts: QuerySet[Delivery]) -> None:
    """Keeps these posts from being pushed, since a backlog notice goes in their place."""
    posts.update(due_at=None)


def mark_read(delivery: Delivery) -> None:
    """Records the first reading of a delivery that must be settled."""
    delivery.read_at = timezone.now()
    if delivery.open:
        delivery.state = State.READ
        delivery.due_at = None
        delivery.remind_at = _next_reminder(delivery, delivery.reminded_at or delivery.injected_at or delivery.read_at)
        delivery.injections = max(delivery.injections, 1)  # Whatever is pushed from now on is a reminder.
        # One recipient is dealing with it, so those who have not read it need no reminder.
        delivery.message.deliveries.filter(read_at=None).exclude(pk=delivery.pk).update(remind_at=None)
        wakeups.announce(wakeups.DELIVERIES, [delivery.agent_id])
    delivery.save(update_fields=["read_at", "state", "due_at", "remind_at", "injections"])


def mark_in_progress(delivery: Delivery) -> None:
    if delivery.remind_at:
        delivery.remind_at = _next_reminder(delivery, timezone.now())
        delivery.save(update_fields=["remind_at"])
        wakeups.announce(wakeups.DELIVERIES, [delivery.agent_id])


def mark_replied(deliveries: QuerySet[Delivery]) -> None:
    _close(deliveries.filter(open=True), state=State.REPLIED)


def mark_handled(deliveries: QuerySet[Delivery]) -> int:
    """Closes the deliveries as handled, even those that their injection has closed. Gives how many changed."""
    return _close(deliveries.exclude(state__in=[State.REPLIED, State.HANDLED, State.DEAD]), state=State.HANDLED)


def mark_dead(deliveries: QuerySet[Delivery], reason: str) -> int:
    """Closes the open ones as dead, and gives how many those were. `dead_letters.give_up` also tells their senders."""
    return _close(deliveries.filter(open=True), state=State.DEAD, reason=reason)


def mark_dismissed(deliveries: QuerySet[Delivery]) -> None:
    """Takes the dead ones off the list of what needs the operator's attention."""
    dead = deliveries.filter(state=State.DEAD, dismissed_at=None)
    wakeups.announce(wakeups.DELIVERIES, dead.values_list("agent", flat=True))
    dead.update(dismissed_at=timezone.now())


def mark_withdrawn(notices: QuerySet[Delivery]) -> None:
    """Closes the open ones, because what they say has ceased to be true."""
    _close(notices.filter(open=True), state=State.HANDLED, reason=Reason.WITHDRAWN)


def mark_posted(delivery: Delivery) -> None:
    """Closes the record of a post that reached no inbox, once the post is in its room."""
    _close(Delivery.objects.filter(pk=delivery.pk), state=State.HANDLED, reason="")
    delivery.refresh_from_db()


def requeue(delivery: Delivery) -> None:
    """Makes the delivery due at once in its old place, with all its attempts and a new time to expire."""
    record_ending(delivery)
    delivery.state = State.QUEUED
    delivery.open = True
    delivery.reason = ""
    delivery.attempts = 0
    delivery.queued_at = delivery.due_at = timezone.now()
    delivery.remind_at = delivery.pushed_at = delivery.closed_at = delivery.dismissed_at = None
    delivery.save(update_fields=STATE_FIELDS)
    wakeups.announce(wakeups.DELIVERIES, [delivery.agent_id])
    wakeups.announce(wakeups.ENTRIES, [delivery.agent_id])


def record_ending(delivery: Delivery) -> None:
    """Keeps in the timeline how the delivery had ended, before a requeue makes its row forget."""
    if delivery.closed_at and delivery.state in (State.DEAD, State.HANDLED):
        Attempt.objects.create(delivery=delivery, kind=delivery.state, detail=delivery.reason, at=delivery.closed_at)


def record_action(deliveries: Iterable[Delivery], action: str, actor: str) -> None:
    """Adds what the operator did to the timelines of these deliveries."""
    Attempt.objects.bulk_create(
        Attempt(delivery=delivery, kind=Attempt.Kind.ACTION, detail=action, actor=actor) for delivery in deliveries
    )


def _awaits_acknowledgement(delivery: Delivery, redelivery: int | None, now: datetime) -> bool:
    if redelivery is not None and redelivery != delivery.injections:
        return False
    if not delivery.injections or delivery.due_at:
        return True
    # An acknowledgement without a number counts for a reminder only once that is due. Until then it is a repeat.
    return delivery.remind_at is not None and (redelivery is not None or delivery.remind_at <= now)


def _schedule_reminder(batch: Batch, delivery: Delivery) -> None:
    if reminders := delivery.injections - 1:
        delivery.reminded_at = batch.now
        batch.timeline.append(Attempt(delivery=delivery, kind=Attempt.Kind.REMINDER, detail=str(reminders)))
    readers = Delivery.objects.filter(message=delivery.message_id, read_at__isnull=False)
    read_by_another = not delivery.read_at and readers.exists()
    delivery.remind_at = None if read_by_another else _next_reminder(delivery, batch.now)
    batch.rescheduled_agent_pks.add(delivery.agent_id)


def _next_reminder(delivery: Delivery, since: datetime) -> datetime | None:
    if not kinds.of(delivery.message).is_reminded:
        return None
    base = settings.TRANSIT["redelivery_seconds"]
    delay = schedules.reminder_delay(base, max(delivery.injections, 1), read=delivery.read_at is not None)
    return None if delay is None else since + timedelta(seconds=delay)


def _close_backlog(notice: Delivery, now: datetime) -> None:
    backlogged = Delivery.objects.filter(agent=notice.agent_id, open=True, due_at=None, seq__lt=notice.seq)
    posts = backlogged.filter(message__kind__in=kinds.JOINS_BACKLOG, message__room=notice.message.room_id)
    posts.update(state=State.INJECTED, open=False, reason=Reason.IN_BACKLOG, closed_at=now)


def _close(deliveries: QuerySet[Delivery], **outcome: str) -> int:
    wakeups.announce(wakeups.DELIVERIES, deliveries.values_list("agent", flat=True))
    return deliveries.update(open=False, closed_at=timezone.now(), due_at=None, remind_at=None, **outcome)
