"""The state machine of a request. No other module writes its `state`.

    Transition     From            To          Who is told
    note_filed                     open
                   dead            open        (the operator has requeued its message)
                   open, expired   answered    the asker, by the answer itself
    expire         open            expired     the asker: `request.stalled`, for the reason `deadline`
    cancel         open            cancelled   a recipient that may have seen it: `request.cancelled`
    mark_dead      open            dead        the asker, by the `undeliverable` notice of its delivery

`stalls.py` says when an open request has stalled. Every function here runs inside `@atomic`.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from mesh.ledger.agents.lookup import successor
from mesh.ledger.agents.visibility import Exposure, Right, exposes, may, sees_read_state
from mesh.ledger.db import wakeups
from mesh.ledger.delivery import lifecycle
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.delivery.lifecycle import Reason
from mesh.ledger.delivery.notices import Words
from mesh.models import Agent, Delivery, Message, Request
from mesh.protocol.ids import timestamp

State = Request.State


def grace() -> timedelta:
    """Gives how long a request may stall before its asker is told."""
    return timedelta(seconds=settings.TRANSIT["stall_seconds"])


def note_filed(filed: Collection[tuple[Message, Agent | None]]) -> None:
    """Takes note of saved direct messages that are requests, or reply to one. Each comes with its recipient."""
    now = timezone.now()
    for message, recipient in filed:
        if message.reply_to and recipient:
            _note_reply(message, recipient, now)
        if message.reply_by:
            _open(message, recipient, now)


def expire(filing: Filing, request: Request) -> None:
    """Closes a request at its deadline. If its recipient cannot have it yet, it is spared the stale work."""
    message, asker, recipient = request.message, request.asker, request.recipient
    assert message.reply_by
    withdraw(message, Reason.DEADLINE)
    is_withdrawn = not message.deliveries.exclude(state=Delivery.State.DEAD).exists()
    is_unseen = is_withdrawn and (not recipient or sees_read_state(asker, recipient))
    words = Words.EXPIRED_UNSEEN if is_unseen else Words.EXPIRED
    body = words.fill(id=message, to=message.to_address, time=timestamp(message.reply_by))
    report(filing, request, "deadline", body)
    _close(request, State.EXPIRED)


def report(filing: Filing, request: Request, reason: str, body: str) -> None:
    """Tells the asker that the request has stalled."""
    request.reported = ",".join([*request.reasons, reason])
    request.save(update_fields=["reported"])
    filing.file_notice(Message.Kind.REQUEST_STALLED, request.asker, body, reply_to=request.message.uid, reason=reason)


def cancel(requests: QuerySet[Request], why: str, by: Agent | None = None) -> None:
    """Calls off those that are open. The asker is told too, unless it did this itself or may not learn of it."""
    filing = Filing()
    for request in requests.filter(state=State.OPEN).select_related("message", "asker", "recipient").order_by("pk"):
        message, asker, recipient = request.message, request.asker, request.recipient
        was_announced = message.deliveries.filter(reason=Reason.TMUX_LINE).exists()
        is_withdrawn = withdraw(message, Reason.CALLED_OFF)
        _close(request, State.CANCELLED)
        may_know = not is_withdrawn or was_announced or (recipient and _may_have_read(recipient, request))
        if may_know:
            _tell_recipient(filing, request, why)
        if asker != by and may(asker, Right.SEE_DEAD_LETTERS) and not asker.retired_at:
            body = Words.OWN_REQUEST_CANCELLED.fill(id=message, to=message.to_address, why=why)
            filing.file_notice(Message.Kind.REQUEST_CANCELLED, asker, body, reply_to=message.uid)
    filing.save()


def note_shown_too_late(delivery: Delivery) -> None:
    """Tells a recipient that was shown a request after all, which had been taken back as one that it never saw."""
    request = Request.objects.filter(message=delivery.message_id, state=State.CANCELLED).first()
    if not request:
        return
    notices = Message.objects.filter(reply_to=request.message.uid, kind=Message.Kind.REQUEST_CANCELLED)
    if not Delivery.objects.filter(message__in=notices, agent=delivery.agent_id).exists():
        filing = Filing()
        _tell_recipient(filing, request, "it was taken back on its way to you")
        filing.save()


def cancel_across_a_block(blocker: Agent, blocked: Agent) -> None:
    between = Q(asker=blocker, recipient=blocked) | Q(asker=blocked, recipient=blocker)
    cancel(Request.objects.filter(between), "the two agents may no longer write to each other", by=blocker)


def mark_dead(message: Message) -> None:
    for request in Request.objects.open().filter(message=message):
        _close(request, State.DEAD)


def hand_over(former: Agent, agent: Agent) -> None:
    """Follows a take-over, on both sides."""
    former.requests_sent.update(asker=agent)
    former.requests_to_answer.update(recipient=agent)


def withdraw(message: Message, reason: Reason) -> bool:
    """Makes dead letters of the message's entries that no adapter has been given, and says whether there were any."""
    waiting = message.deliveries.filter(open=True, state=Delivery.State.QUEUED, pushed_at=None).select_related("agent")
    pks = [each.pk for each in waiting if not each.agent or exposes(each.agent, Exposure.WITHDRAWAL)]
    lifecycle.mark_dead(Delivery.objects.filter(pk__in=pks), reason)
    lifecycle.mark_dismissed(message.deliveries.filter(reason=reason))  # The sender knows, so the operator need not.
    return bool(pks)


def _tell_recipient(filing: Filing, request: Request, why: str) -> None:
    message, recipient = request.message, request.recipient
    if recipient and not recipient.retired_at:
        body = Words.CALLED_OFF.fill(id=message, asker=message.from_address, why=why)
        filing.file_notice(Message.Kind.REQUEST_CANCELLED, recipient, body, reply_to=message.uid)


def _open(message: Message, recipient: Agent | None, now: datetime) -> None:
    assert message.sender and message.reply_by
    first_check = min(now + grace(), message.reply_by)
    if not (request := Request.objects.filter(message=message).first()):
        asker = successor(message.sender)
        parent = _find_parent(message, asker)
        request = Request(message=message, asker=asker, parent=parent, check_at=first_check)
    request.recipient = recipient
    if request.state == State.DEAD:
        request.state = State.OPEN
        request.opened_at = now
        request.check_at = first_check
        request.closed_at = None
    request.save()
    wakeups.announce(wakeups.REQUESTS, [request.pk])


def _find_parent(message: Message, asker: Agent) -> Request | None:
    """Finds the request that the asker of a new one is working on. Where that could be any of several, it gives None.

    It is the one that `reply_to` names, or else the only one that the asker has been given and has not answered.
    """
    owed = asker.requests_to_answer.open()
    if message.reply_to and (named := owed.filter(message__uid=message.reply_to).first()):
        return named
    if not exposes(asker, Exposure.PRESENCE):  # A person, or a guest, may be doing anything else besides.
        return None
    if asker.push:
        waiting = Delivery.objects.filter(message=OuterRef("message"), state=Delivery.State.QUEUED, pushed_at=None)
        owed = owed.exclude(Exists(waiting))
    given = list(owed[:2])
    return given[0] if len(given) == 1 else None


def _note_reply(reply: Message, to: Agent, now: datetime) -> None:
    assert reply.sender
    request = Request.objects.filter(
        message__uid=reply.reply_to, asker=to, recipient=successor(reply.sender), state__in=[State.OPEN, State.EXPIRED]
    ).first()
    if request and reply.final:
        request.answer = reply
        _close(request, State.ANSWERED)
    elif request:
        request.progress_at = now
        request.save(update_fields=["progress_at"])


def _close(request: Request, state: Request.State) -> None:
    request.state = state
    request.check_at = None
    request.closed_at = timezone.now()
    request.save(update_fields=["state", "answer", "check_at", "closed_at"])
    if request.reminded_at:
        reminder = Message.objects.filter(reply_to=request.message.uid, kind=Message.Kind.REQUEST_REMINDER)
        lifecycle.mark_withdrawn(Delivery.objects.filter(message__in=reminder))


def _may_have_read(recipient: Agent, request: Request) -> bool:
    """Reading an inbox leaves no trace, so an agent that has pulled since the request was made may know it."""
    if recipient.status == Agent.Status.OFFLINE:
        return recipient.since > request.opened_at
    return not recipient.push
