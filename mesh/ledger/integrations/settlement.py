"""Channel deliveries: read first, then settled once, with at most one reply."""

import html
from typing import Any

from django.db.models import Q
from django.utils import timezone

from mesh.ledger.agents.callers import tool_handler
from mesh.ledger.agents.lookup import successor
from mesh.ledger.agents.visibility import require_permission
from mesh.ledger.db import wakeups
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import dead_letters
from mesh.ledger.delivery.receipts import next_reminder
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
    message, first_read = delivery.message, delivery.read_at is None
    if first_read:
        _mark_read(delivery)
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
    recorded = _recorded(agent, delivery)
    if recorded and recorded.state != Delivery.State.REPLIED:
        raise TransitError("already_settled", f"You marked {delivery_id} handled, so it takes no reply; stop here.")
    if recorded:
        return _result(delivery_id, recorded, duplicate=True)
    reply = outbound.reply_to(delivery.message, agent.address, message, reply_mode or "")
    _check_reply(delivery.message, reply)
    settlement = _settle(agent, delivery, Delivery.State.REPLIED, reply=reply.text, reply_mode=reply.mode)
    outbound.queue(settlement)
    return _result(delivery_id, settlement, duplicate=False)


@atomic
def mark_handled(agent: Agent, delivery_id: str) -> dict[str, Any]:
    require_permission(agent, "channels")
    delivery = _own_delivery(agent, delivery_id)
    recorded = _recorded(agent, delivery)
    return _result(delivery_id, recorded or _settle(agent, delivery, Delivery.State.HANDLED), duplicate=bool(recorded))


def _own_delivery(agent: Agent, id: str) -> Delivery:
    # What was closed before a takeover stays with the former agent.
    received = Delivery.objects.filter(Q(agent=agent) | Q(agent__merged_into=agent), message__uid=id)
    found = received.select_related("message__integration")
    if not (delivery := max(found, key=lambda each: each.agent_id == agent.pk, default=None)):
        raise unknown_message(id)
    if not delivery.message.is_channel:
        raise invalid(f"{id} is not a channel delivery; answer it with send_message.")
    return delivery


def _is_conversation_of(message: Message, typed: str) -> bool:
    """A model may copy it from the envelope, where it is escaped."""
    return typed == message.conversation_id or html.unescape(typed) == one_line(message.conversation_id)


def _mark_read(delivery: Delivery) -> None:
    delivery.read_at = timezone.now()
    if delivery.open:
        delivery.state, delivery.due_at = Delivery.State.READ, None
        delivery.remind_at = next_reminder(delivery, delivery.reminded_at or delivery.injected_at or delivery.read_at)
        delivery.injections = max(delivery.injections, 1)  # whatever is pushed from now on is a reminder
        # Somebody is on it, so the members who have not read it need no reminding.
        delivery.message.deliveries.filter(read_at=None).exclude(pk=delivery.pk).update(remind_at=None)
        wakeups.announce(wakeups.DELIVERIES, [delivery.agent_id])
    delivery.save(update_fields=["read_at", "state", "due_at", "remind_at", "injections"])


def _recorded(agent: Agent, delivery: Delivery) -> Settlement | None:
    """The caller's own earlier settlement; None if it may settle now."""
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


def _settle(agent: Agent, delivery: Delivery, state: str, **reply: Any) -> Settlement:
    dead_letters.close(list(delivery.message.deliveries.filter(open=True)), state)
    return Settlement.objects.create(message=delivery.message, agent=agent, state=state, **reply)


def _result(delivery_id: str, settlement: Settlement, duplicate: bool) -> dict[str, Any]:
    result = {"delivery_id": delivery_id, "state": settlement.state, "duplicate": duplicate}
    return result | {"message": settlement.reply, "post": settlement.post} if settlement.post else result
