"""Settles channel deliveries. Each is read first, and then settled once, with at most one reply."""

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
from mesh.models import Agent, Delivery, Message, Settlement
from mesh.protocol.connectors import Reply
from mesh.protocol.errors import TransitError, invalid, unknown_message
from mesh.protocol.text import one_line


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
    agent: Agent, delivery_id: str, conversation_id: str, message: str, reply_mode: str | None = None
) -> dict[str, Any]:
    delivery = _own_delivery(agent, delivery_id)
    if not _is_conversation_of(delivery.message, conversation_id):
        raise invalid(f"That is not the conversation_id of {delivery_id}; copy it from read_message.")
    earlier = _earlier_settlement(agent, delivery)
    if earlier and earlier.state != Delivery.State.REPLIED:
        raise TransitError("already_settled", f"You marked {delivery_id} handled, so it takes no reply; stop here.")
    if earlier:
        return _result(delivery_id, earlier, duplicate=True)
    reply = outbound.reply_to(delivery.message, agent.address, message, reply_mode or "")
    _check_reply(delivery.message, reply)
    lifecycle.mark_replied(delivery.message.deliveries.all())
    settlement = Settlement.objects.create(
        message=delivery.message, agent=agent, state=Delivery.State.REPLIED, reply=reply.text, reply_mode=reply.mode
    )
    outbound.queue(settlement)
    return _result(delivery_id, settlement, duplicate=False)


@atomic
def mark_handled(agent: Agent, delivery_id: str) -> dict[str, Any]:
    require_permission(agent, "channels")
    delivery = _own_delivery(agent, delivery_id)
    if earlier := _earlier_settlement(agent, delivery):
        return _result(delivery_id, earlier, duplicate=True)
    lifecycle.mark_handled(delivery.message.deliveries.filter(open=True))
    settlement = Settlement.objects.create(message=delivery.message, agent=agent, state=Delivery.State.HANDLED)
    return _result(delivery_id, settlement, duplicate=False)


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


def _check_reply(message: Message, reply: Reply) -> None:
    integration = message.integration
    connector = connector_of(integration) if integration and not integration.removed_at else None
    if not connector or message.reply_target is None or not connector.can_answer(message.reply_target):
        raise TransitError("one_way", f"The source of {message} takes no replies; call mark_handled instead.")
    connector.check_reply(reply)


def _result(delivery_id: str, settlement: Settlement, duplicate: bool) -> dict[str, Any]:
    result = {"delivery_id": delivery_id, "state": settlement.state, "duplicate": duplicate}
    return result | {"message": settlement.reply, "post": settlement.post} if settlement.post else result
