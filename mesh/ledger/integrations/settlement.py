"""Settles channel deliveries. Each is read, may get progress notes, and is settled once, with at most one reply."""

import html
from typing import Any

from mesh.ledger.agents.callers import tool_handler
from mesh.ledger.agents.lookup import successor
from mesh.ledger.agents.visibility import require_permission
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import dead_letters, kinds, lifecycle
from mesh.ledger.delivery.rendering import Entry, entry_of
from mesh.ledger.integrations import outbound
from mesh.ledger.integrations.registry import connector_of
from mesh.models import Agent, Delivery, Message, OutboundPost, Settlement
from mesh.protocol.adapters.connectors import PostKind
from mesh.protocol.errors import TransitError, invalid, unknown_message
from mesh.protocol.ids import new_id
from mesh.protocol.text import one_line

MOST_PROGRESS_NOTES = 10


@atomic
def read(agent: Agent, id: str) -> Entry:
    delivery = _own_delivery(agent, id)
    message = delivery.message
    first_read = delivery.read_at is None
    if first_read:
        lifecycle.mark_read(delivery)
    return entry_of(message, delivery) | {
        "body": message.body,
        "instructions": message.integration.instructions if message.integration else "",
        "meta": message.meta or {},
        "first_read": first_read,
        "settled": not delivery.open,
    }


@tool_handler
@atomic
def chat_reply(
    agent: Agent,
    delivery_id: str,
    conversation_id: str,
    message: str,
    reply_mode: str | None = None,
    final: bool = True,
) -> dict[str, Any]:
    delivery = _own_delivery(agent, delivery_id)
    if not _is_conversation_of(delivery.message, conversation_id):
        raise invalid(f"That is not the conversation_id of {delivery_id}; copy it from read_message.")
    earlier = _earlier_settlement(agent, delivery)
    if earlier and earlier.state != Delivery.State.REPLIED:
        raise TransitError("already_settled", f"You marked {delivery_id} handled, so it takes no reply; stop here.")
    if earlier and not final:
        raise TransitError(
            "already_settled", f"You have replied to {delivery_id}, so it takes no more notes; stop here."
        )
    if earlier:
        return _repeated(earlier)
    if not final:
        return _note_progress(agent, delivery, message, reply_mode or "")
    post = _queue_post(PostKind.REPLY, agent, delivery.message, message, reply_mode or "")
    lifecycle.mark_replied(delivery.message.deliveries.all())
    Settlement.objects.create(message=delivery.message, agent=agent, state=Delivery.State.REPLIED)
    return _result(delivery.message, Delivery.State.REPLIED, post, duplicate=False)


@atomic
def mark_handled(agent: Agent, delivery_id: str) -> dict[str, Any]:
    require_permission(agent, "channels")
    delivery = _own_delivery(agent, delivery_id)
    if earlier := _earlier_settlement(agent, delivery):
        return _repeated(earlier)
    lifecycle.mark_handled(delivery.message.deliveries.filter(open=True))
    Settlement.objects.create(message=delivery.message, agent=agent, state=Delivery.State.HANDLED)
    return _result(delivery.message, Delivery.State.HANDLED, None, duplicate=False)


def _note_progress(agent: Agent, delivery: Delivery, text: str, reply_mode: str) -> dict[str, Any]:
    message = delivery.message
    notes = message.outbound_posts.filter(kind=PostKind.PROGRESS)
    if earlier := notes.filter(text=text).first():
        return _result(message, delivery.state, earlier, duplicate=True)
    if notes.count() >= MOST_PROGRESS_NOTES:
        advice = "finish the work, and then send your one reply"
        raise TransitError("rate_limited", f"{message} has had its {MOST_PROGRESS_NOTES} progress notes; {advice}.")
    post = _queue_post(PostKind.PROGRESS, agent, message, text, reply_mode)
    lifecycle.mark_in_progress(delivery)
    return _result(message, delivery.state, post, duplicate=False)


def _own_delivery(agent: Agent, id: str) -> Delivery:
    found = Delivery.objects.received_by(agent).filter(message__uid=id).select_related("message__integration")
    if not (delivery := max(found, key=lambda each: each.agent_id == agent.pk, default=None)):
        raise unknown_message(id)
    if not kinds.of(delivery.message).must_be_settled:
        raise invalid(f"{id} is not a channel delivery; answer it with send_message.")
    return delivery


def _is_conversation_of(message: Message, typed: str) -> bool:
    """Compares conversation ids. A model may have copied its id from the envelope, where it is escaped."""
    return typed == message.conversation_id or html.unescape(typed) == one_line(message.conversation_id)


def _earlier_settlement(agent: Agent, delivery: Delivery) -> Settlement | None:
    """Gives the caller's own earlier settlement, or None if it may settle now. Otherwise it raises why not."""
    id = delivery.message.uid
    settlement = Settlement.objects.filter(message=delivery.message_id).select_related("agent").first()
    if settlement and successor(settlement.agent) != agent:
        raise TransitError("already_settled", f"Another agent has settled {id}; do nothing more about it.")
    if not settlement and delivery.state == Delivery.State.DEAD:
        reason = dead_letters.explain(delivery.reason)
        raise TransitError("already_settled", f"{id} is closed, because {reason}; do nothing more about it.")
    if not settlement and not delivery.read_at:
        raise TransitError("read_required", f"You have not read {id}; call read_message, then settle it.")
    return settlement


def _queue_post(kind: PostKind, agent: Agent, message: Message, text: str, reply_mode: str) -> OutboundPost:
    """Records the post, or raises why its service would not take it."""
    integration = message.integration
    connector = connector_of(integration) if integration and not integration.removed_at else None
    target = message.reply_target
    if not integration or not connector or target is None or not connector.can_answer(target):
        raise TransitError("one_way", f"The source of {message} takes no replies; call mark_handled instead.")
    post = OutboundPost(
        uid=message.uid if kind is PostKind.REPLY else new_id("post"),
        kind=kind,
        integration=integration,
        message=message,
        agent=agent,
        conversation_id=message.conversation_id,
        text=text,
        reply_mode=reply_mode,
    )
    connector.check_reply(outbound.reply_of(post))
    outbound.queue(post)
    return post


def _repeated(settlement: Settlement) -> dict[str, Any]:
    reply = settlement.message.outbound_posts.filter(kind=PostKind.REPLY).first()
    return _result(settlement.message, settlement.state, reply, duplicate=True)


def _result(message: Message, state: str, post: OutboundPost | None, duplicate: bool) -> dict[str, Any]:
    result = {"delivery_id": message.uid, "state": state, "duplicate": duplicate}
    return result | {"message": post.text, "post": post.outcome} if post else result
