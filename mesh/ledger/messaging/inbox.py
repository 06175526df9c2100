"""Lets an agent read and close its own mail."""

from typing import Any

from django.db.models import Q, QuerySet

from mesh.ledger.agents.callers import tool_handler
from mesh.ledger.agents.visibility import Right, across_a_block, may
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import kinds, lifecycle
from mesh.ledger.delivery.rendering import Entry, entries_for, entry_of, page_of
from mesh.ledger.integrations import settlement
from mesh.ledger.messaging import following
from mesh.models import Agent, Delivery, Membership, Message
from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid, unknown_message


@tool_handler
def check_inbox(agent: Agent) -> dict[str, Any]:
    return {"latest_seq": agent.last_seq, "bookmark": agent.bookmark, "open": _entries(agent).filter(open=True).count()}


@tool_handler
def read_inbox(agent: Agent, after: int | None = None, limit: int = limits.PAGE_ENTRIES) -> dict[str, Any]:
    entries, more = _page(_entries(agent).filter(Q(open=True) if after is None else Q(seq__gt=after)), limit)
    return {"entries": entries, "more": more}


@tool_handler
def wait_for_message(agent: Agent, after: int | None, reply_to: str | None, timeout_seconds: float) -> dict[str, Any]:
    """Looks once for the awaited entries. The hub does the waiting, and calls this again."""
    return {"entries": awaited_entries(agent, after, reply_to)}


def awaited_entries(agent: Agent, after: int | None, reply_to: str | None) -> list[Entry]:
    if not reply_to:
        return read_inbox(agent, after)["entries"]
    return _page(following.replies_awaited(agent, reply_to, after or 0), limits.PAGE_ENTRIES)[0]


@tool_handler
def read_message(agent: Agent, id: str) -> Entry:
    message = Message.objects.filter(uid=id).first()
    if not message:
        raise unknown_message(id)
    if kinds.of(message).must_be_settled:
        return settlement.read(agent, id)
    deliveries = message.deliveries.received_by(agent)
    if not (deliveries.exists() or following.is_own(message, agent) or _is_posted_to(message, agent)):
        raise unknown_message(id)
    return entries_for(agent.pk, [message])[0]


@tool_handler
@atomic
def mark_handled(agent: Agent, delivery_id: str) -> dict[str, Any]:
    if delivery_id.startswith("dlv_"):
        return settlement.mark_handled(agent, delivery_id)
    received = Delivery.objects.received_by(agent).filter(message__uid=delivery_id)
    if not (delivery := received.order_by("-open").first()):
        raise unknown_message(delivery_id)
    changed = lifecycle.mark_handled(Delivery.objects.filter(pk=delivery.pk))
    state = Delivery.State.HANDLED if changed else delivery.state
    return {"delivery_id": delivery_id, "state": state, "duplicate": not changed}


@tool_handler
@atomic
def set_inbox_bookmark(agent: Agent, sequence: int) -> dict[str, Any]:
    agent.refresh_from_db(fields=["last_seq", "bookmark"])
    if sequence > agent.last_seq:
        raise invalid(f"Your inbox ends at {agent.last_seq}; give a sequence no higher than that.")
    if sequence > agent.bookmark:
        passed = _entries(agent).filter(open=True, seq__lte=sequence)
        if unsettled := passed.filter(message__kind__in=kinds.MUST_BE_SETTLED).first():
            raise TransitError(
                "unsettled_delivery",
                f"{unsettled.message.uid} (seq {unsettled.seq}) is not settled; "
                "call chat_reply or mark_handled for it first.",
            )
        lifecycle.mark_handled(passed)
        agent.bookmark = sequence
        agent.save(update_fields=["bookmark"])
    return {"bookmark": agent.bookmark}


def _entries(agent: Agent) -> QuerySet[Delivery]:
    return Delivery.objects.filter(agent=agent).order_by("seq")


def _page(deliveries: QuerySet[Delivery], limit: int) -> tuple[list[Entry], bool]:
    found = deliveries.select_related("message").order_by("seq")[: limit + 1]
    return page_of((entry_of(delivery.message, delivery) for delivery in found), limit)


def _is_posted_to(message: Message, agent: Agent) -> bool:
    """Says whether `read_room` shows the agent this message, whether or not it entered the agent's inbox."""
    return (
        message.room_seq is not None
        and (may(agent, Right.USE_ANY_ROOM) or Membership.objects.filter(room=message.room_id, agent=agent).exists())
        and message.sender_id not in across_a_block(agent)
    )
