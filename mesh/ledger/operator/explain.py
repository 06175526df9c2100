"""Tells the operator in words where a message is, why, and what has happened to it so far."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Q

from mesh.ledger.delivery import dead_letters, kinds
from mesh.ledger.delivery.lifecycle import Reason
from mesh.models import Agent, Attempt, Delivery, Message, OutboundPost, Request, Settlement
from mesh.protocol import limits, schedules
from mesh.protocol.adapters.connectors import PostKind
from mesh.protocol.addresses import OPERATOR
from mesh.protocol.ids import timestamp

State = Delivery.State

_REPLIES_SHOWN = 20
_OUTBOUND_OUTCOMES: dict[str, str] = {
    OutboundPost.Outcome.PENDING: ", and the reply waits to be posted",
    OutboundPost.Outcome.POSTED: ", and the reply was posted",
    OutboundPost.Outcome.UNCERTAIN: ", but whether the reply was posted is uncertain",
    OutboundPost.Outcome.FAILED: ", but posting the reply failed",
}
# The step's detail, and its words.
_POSTED: dict[str, tuple[str, str]] = {
    PostKind.REPLY: ("", "The reply was posted"),
    PostKind.PROGRESS: ("a progress note", "A progress note was posted"),
}
_POSTED_TO_THE_OPERATOR = ("to the operator's chat", "Posted in the operator's chat")
_REQUESTS: dict[str, str] = {
    Request.State.OPEN: "The request waits for its answer.",
    Request.State.EXPIRED: "The request's deadline passed without an answer.",
    Request.State.CANCELLED: "The request was cancelled.",
}
# What `dead_letters.explain` lacks, or says to the sender: refusals by adapters, and sends that the hub turned down.
_CAUSES: dict[str, str] = {
    "hold": "an earlier message has to go first",
    "busy": "the session was busy",
    "agent_busy": "the session was busy",
    "draft_busy": "somebody was typing in the session",
    "agent_blocked": "the session was waiting for a person",
    "not_ready": "the session was not ready",
    "agent_not_ready": "the session was not ready",
    "not_shown": "the session did not show it",
    "refused": "the adapter would not take it",
    Reason.EXPIRED: "it was open for too long",
    Reason.NOT_MEMBER: "its sender is not in that room",
    Reason.CONTACT_REQUIRED: "its sender may not write to that address",
    "loop_suspected": "the loop guard stopped it",
    "attachment_incomplete": "one of its attachments was not fully uploaded",
    "not_found": "its room or one of its attachments does not exist",
    "forbidden": "its sender lacks the permission",
}


class _Step(NamedTuple):
    at: datetime | None  # None if it has not happened
    event: str  # This and the detail are for programs, and stay as they were released.
    detail: str
    words: str


def explain(delivery: Delivery) -> str:
    request = _request_of(delivery)
    sentences = [_whereabouts(delivery)]
    if request and delivery.reason not in (Reason.DEADLINE, Reason.CALLED_OFF):
        sentences.append(_REQUESTS.get(request.state, ""))
    if delivery.dismissed_at:
        sentences.append("It has been dealt with.")
    return " ".join(filter(None, sentences))


def timeline(delivery: Delivery) -> list[dict[str, Any]]:
    steps = [*_own_steps(delivery), *_what_came_of(delivery)]
    steps += map(_recorded_step, delivery.timeline.all() if delivery.pk else [])
    happened = sorted(((step.at, step) for step in steps if step.at), key=lambda pair: pair[0])
    return [
        {"ts": timestamp(at), "event": step.event, "detail": step.detail, "words": step.words} for at, step in happened
    ]


def settlement_of(delivery: Delivery) -> Settlement | None:
    return getattr(delivery.message, "settlement", None) if kinds.of(delivery.message).must_be_settled else None


def posts_of(delivery: Delivery) -> list[OutboundPost]:
    """Gives what was posted to chat services for it: progress notes and a reply, or the operator's copy."""
    posts = delivery.message.outbound_posts.all()
    return [post for post in posts if post.is_from_an_agent or post.agent_id == delivery.agent_id]


def _whereabouts(delivery: Delivery) -> str:
    agent = delivery.agent
    if delivery.state == State.HANDLED and not agent:
        return f"It is in {delivery.recipient}, where nobody was to be notified of it."
    if delivery.state == State.HANDLED and delivery.reason == Reason.WITHDRAWN:
        return "It was withdrawn, because the message that it is about was requeued or is settled."
    if delivery.open and not agent:
        return f"It waits a while for the host of {delivery.recipient} to say which agents it has."
    if not agent:
        return f"It was not delivered: {_cause(delivery.reason)}."
    if delivery.state == State.DEAD:
        return _why_dead(delivery, agent)
    if settlement := settlement_of(delivery):
        reply = delivery.message.outbound_posts.filter(kind=PostKind.REPLY).first()
        outcome = _OUTBOUND_OUTCOMES[reply.outcome] if reply else " without a reply"
        return f"{settlement.agent} settled it{outcome}."
    if not delivery.open:
        answered = _answered(delivery)
        return _how_closed(delivery, agent) + (f" {agent} has {answered}." if answered else "")
    if delivery.state != State.QUEUED:
        seen = f"{agent} has {'read' if delivery.read_at else 'been shown'} it, but has not settled it."
        if not agent.host:
            return seen
        return (
            f"{seen} {'It will be reminded when it is idle.' if delivery.remind_at else 'It gets no more reminders.'}"
        )
    if _was_requeued(delivery):
        return f"It was requeued. {_why_queued(delivery, agent)}"
    if answered := _answered(delivery):
        return f"{agent} has {answered}, but has not marked it as handled, so it is still open in its inbox."
    return _why_queued(delivery, agent)


def _why_dead(delivery: Delivery, agent: Agent) -> str:
    cause = _cause(delivery.reason)
    if answered := _answered(delivery):
        return f"{agent} has {answered}. It was given up while it was still open: {cause}."
    if delivery.read_at or delivery.injected_at:
        seen = "read" if delivery.read_at else "been shown"
        return f"{agent} has {seen} it. It was given up while it was still open: {cause}."
    if delivery.pushed_at:
        return f"It was given up: {cause}. The adapter of {agent} already had it, so the session may have it too."
    if _fetches_its_mail(agent):
        return f"It was given up: {cause}. {agent} fetches its own mail, which leaves no trace, so it may have seen it."
    return f"It was not delivered: {cause}."


def _how_closed(delivery: Delivery, agent: Agent) -> str:
    if delivery.state == State.HANDLED:
        return "It is marked as read." if agent.address == OPERATOR else f"{agent} has handled it."
    if delivery.reason == Reason.IN_BACKLOG:
        return f"{agent} was told of it in a backlog notice."
    return f"It is in the session of {agent}."


def _why_queued(delivery: Delivery, agent: Agent) -> str:
    if agent.address == OPERATOR:
        return "It waits for you to mark it as read."
    if not agent.host:
        return f"It waits for {agent} to read its inbox and mark it as handled."
    if not agent.host.link:
        return f"It waits for the host {agent.host}, whose daemon is not connected."
    if agent.status == Agent.Status.OFFLINE:
        return f"It waits for {agent}, which has no live session."
    if not agent.push:
        why = "as no adapter pushes to it; `transit doctor` there says why"
        return f"It waits for {agent} to read its inbox and mark it as handled, {why}."
    if delivery.reason == Reason.TMUX_LINE:
        return _why_unread(delivery, agent)
    if not delivery.due_at:
        return f"Many posts of its room wait for {agent}, which gets one backlog notice in their place."
    if delivery.reason:
        is_free = delivery.reason in schedules.HOLDS or not delivery.wake
        tried = "" if is_free else f" It has used {delivery.attempts} of its {limits.DELIVERY_ATTEMPTS} attempts."
        return f"The adapter of {agent} put it off, and it will be tried again: {_cause(delivery.reason)}.{tried}"
    if not delivery.wake:
        why = _why_quiet(delivery)
        return f"It is quiet{why}, so it waits for the next turn of {agent}, or the next message that wakes it."
    if agent.deliveries.filter(due_at__isnull=False, wake=True, seq__lt=delivery.seq).exists():
        return f"It waits behind earlier messages to {agent}."
    if agent.attention == Agent.Attention.BLOCKED:
        return f"{agent} is blocked, and takes it once a person has answered in its window."
    if agent.status == Agent.Status.BUSY:
        return f"{agent} is busy, and takes it at its next safe point."
    return f"It waits for the adapter of {agent} to confirm that the session has it."


def _why_unread(delivery: Delivery, agent: Agent) -> str:
    waits = f"waits for {agent} to read its inbox and close it"
    if not delivery.wake:
        return f"It is quiet{_why_quiet(delivery)}, so no line is typed for it. It {waits}."
    return f"It {waits}. A line typed at its empty prompt tells it to; `transit doctor` there says what is in the way."


def _why_quiet(delivery: Delivery) -> str:
    message = delivery.message
    if not (message.wake and message.sender_id):
        return ""
    return " by the member's choice or the wake limit" if kinds.of(message).is_post else " by the wake limit"


def _cause(code: str) -> str:
    """An adapter may make up its own codes, which are given as the words that they are made of."""
    if code in _CAUSES:
        return _CAUSES[code]
    if code in list(Reason):
        return dead_letters.explain(code)
    return f"it was refused as “{code.replace('_', ' ')}”"


def _fetches_its_mail(agent: Agent) -> bool:
    return not agent.host or (agent.status != Agent.Status.OFFLINE and not agent.push)


def _was_requeued(delivery: Delivery) -> bool:
    """Says whether it was requeued since its agent last replied to it."""
    requeued = delivery.timeline.filter(kind=Attempt.Kind.ACTION, detail="requeued").exists()
    return requeued and not any(reply.created_at > delivery.queued_at for reply in _replies(delivery))


def _answered(delivery: Delivery) -> str:
    if not (replies := _replies(delivery)):
        return ""
    answer = next((reply for reply in replies if reply.final), None)
    return f"answered it with {answer}" if answer else "sent a progress note on it"


def _replies(delivery: Delivery) -> list[Message]:
    """Gives the recipient's latest replies. They are the only trace of an agent that fetches its own mail."""
    if not delivery.agent_id:
        return []
    from_recipient = Q(sender=delivery.agent_id) | Q(sender__merged_into=delivery.agent_id)
    replies = Message.objects.filter(from_recipient, reply_to=delivery.message.uid).defer("body")
    return list(replies.order_by("-pk")[:_REPLIES_SHOWN])


def _request_of(delivery: Delivery) -> Request | None:
    return Request.objects.filter(message=delivery.message_id).first() if delivery.message.reply_by else None


def _own_steps(delivery: Delivery) -> Iterator[_Step]:
    yield _Step(delivery.message.created_at, "committed", "", "Committed to the ledger")
    yield _Step(delivery.injected_at, "injected", "", "Injected into the session")
    yield _Step(delivery.read_at, "read", "", "Read")
    if delivery.state != State.INJECTED:
        yield _ending(delivery.closed_at, delivery.state, delivery.reason)
    elif delivery.reason == Reason.IN_BACKLOG:
        yield _Step(delivery.closed_at, "injected", "in a backlog notice", "Announced in a backlog notice")
    elif delivery.closed_at != delivery.injected_at:
        yield _Step(delivery.closed_at, "injected", "again", "Injected into the session again")


def _ending(at: datetime | None, state: str, reason: str) -> _Step:
    if state == State.DEAD:
        return _Step(at, state, reason, f"Dead: {_cause(reason)}")
    return _Step(at, state, "", "Withdrawn" if reason == Reason.WITHDRAWN else state.capitalize())


def _what_came_of(delivery: Delivery) -> Iterator[_Step]:
    for post in posts_of(delivery):
        yield _Step(post.posted_at, "posted", *_POSTED.get(post.kind, _POSTED_TO_THE_OPERATOR))
    for reply in _replies(delivery):
        event, words = ("answered", "Answered with") if reply.final else ("progress", "Progress note")
        yield _Step(reply.created_at, event, reply.uid, f"{words} {reply}")
    if request := _request_of(delivery):
        if "deadline" in request.reasons:
            yield _Step(delivery.message.reply_by, "expired", "", "The request's deadline passed")
        if request.state == Request.State.CANCELLED:
            yield _Step(request.closed_at, "cancelled", "", "The request was cancelled")


def _recorded_step(attempt: Attempt) -> _Step:
    detail = f"{attempt.detail} by {attempt.actor}" if attempt.actor else attempt.detail
    match attempt.kind:
        case Attempt.Kind.DEAD | Attempt.Kind.HANDLED:
            return _ending(attempt.at, attempt.kind, attempt.detail)
        case Attempt.Kind.HOLD:
            words = f"Put off: {_cause(detail)}"
        case Attempt.Kind.REFUSAL:
            words = f"An attempt failed: {_cause(detail)}"
        case Attempt.Kind.REMINDER:
            words = f"Reminder {detail} was injected"
        case Attempt.Kind.POST:
            words = f"Posting: {detail}"
        case _:
            words = detail[:1].upper() + detail[1:]
    return _Step(attempt.at, attempt.kind, detail, words)
