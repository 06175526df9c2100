"""Tells the operator in words where a message is, and why."""

from mesh.ledger.delivery import dead_letters, kinds
from mesh.ledger.delivery.lifecycle import Reason
from mesh.models import Agent, Delivery, OutboundPost, Settlement
from mesh.protocol import limits
from mesh.protocol.adapters.connectors import PostKind

_OUTBOUND_OUTCOMES: dict[str, str] = {
    OutboundPost.Outcome.PENDING: ", and the reply waits to be posted",
    OutboundPost.Outcome.POSTED: ", and the reply was posted",
    OutboundPost.Outcome.UNCERTAIN: ", but whether the reply was posted is uncertain",
    OutboundPost.Outcome.FAILED: ", but posting the reply failed",
}


def explain(delivery: Delivery) -> str:
    agent = delivery.agent
    if delivery.state == Delivery.State.HANDLED and not agent:
        return f"It is in {delivery.recipient}, where nobody was to be notified of it."
    if delivery.state == Delivery.State.HANDLED and delivery.reason == Reason.WITHDRAWN:
        return "It was withdrawn, because the message that it is about was requeued or is settled."
    if delivery.open and not agent:
        return f"It waits a while for the host of {delivery.recipient} to say which agents it has."
    if delivery.state == Delivery.State.DEAD or not agent:
        return f"It was not delivered: {dead_letters.explain(delivery.reason)}."
    if settlement := settlement_of(delivery):
        reply = delivery.message.outbound_posts.filter(kind=PostKind.REPLY).first()
        outcome = _OUTBOUND_OUTCOMES[reply.outcome] if reply else " without a reply"
        return f"{settlement.agent} settled it{outcome}."
    if delivery.state == Delivery.State.HANDLED:
        return f"{agent} has handled it."
    if not delivery.open:
        backlog = delivery.reason == Reason.IN_BACKLOG
        return f"{agent} was told of it in a backlog notice." if backlog else f"It is in the session of {agent}."
    if delivery.state != Delivery.State.QUEUED:
        reminding = "It will be reminded when it is idle." if delivery.remind_at else "It gets no more reminders."
        return f"{agent} has {'read' if delivery.read_at else 'been shown'} it, but has not settled it. {reminding}"
    return _why_queued(delivery, agent)


def settlement_of(delivery: Delivery) -> Settlement | None:
    return getattr(delivery.message, "settlement", None) if kinds.of(delivery.message).must_be_settled else None


def posts_of(delivery: Delivery) -> list[OutboundPost]:
    """Gives what was posted to chat services for it: progress notes and a reply, or the operator's copy."""
    posts = delivery.message.outbound_posts.all()
    return [post for post in posts if post.is_from_an_agent or post.agent_id == delivery.agent_id]


def _why_queued(delivery: Delivery, agent: Agent) -> str:
    if not agent.host:
        return f"It waits for {agent} to read its inbox."
    if not agent.host.link:
        return f"It waits for the host {agent.host}, whose daemon is not connected."
    if agent.status == Agent.Status.OFFLINE:
        return f"It waits for {agent}, which has no live session."
    if not agent.push:
        return f"It waits for {agent} to read its inbox, as no adapter pushes to it; `transit doctor` there says why."
    if delivery.reason == Reason.TMUX_LINE:
        return _why_unread(delivery, agent)
    if delivery.reason:
        tried = f"{delivery.attempts} of {limits.DELIVERY_ATTEMPTS} attempts used"
        return f"The adapter of {agent} put it off ({delivery.reason}; {tried}), and it will be tried again."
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
