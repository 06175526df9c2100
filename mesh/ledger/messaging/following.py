"""Lets a sender follow what it has sent: its state, its open requests, their answers, and calling it off."""

from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.functions import Left

from mesh.ledger.agents.callers import tool_handler
from mesh.ledger.agents.visibility import Right, may, sees_read_state
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import requests
from mesh.ledger.delivery.lifecycle import Reason
from mesh.models import Agent, Delivery, Message, Request
from mesh.protocol import limits
from mesh.protocol.envelope import preview
from mesh.protocol.errors import unknown_message
from mesh.protocol.ids import timestamp

_PREVIEWED_CODE_POINTS = 1000
_CLOSING_NOTICES: dict[str, Q] = {
    Request.State.EXPIRED: Q(message__kind=Message.Kind.REQUEST_STALLED, message__reason="deadline"),
    Request.State.CANCELLED: Q(message__kind=Message.Kind.REQUEST_CANCELLED),
    Request.State.DEAD: Q(message__kind=Message.Kind.UNDELIVERABLE),
}


@tool_handler
def message_status(agent: Agent, id: str) -> dict[str, Any]:
    message = _own_message(agent, id)
    request = Request.objects.filter(message=message).values("state", "answer__uid").first()
    return {
        "recipients": [
            {"address": each.recipient, "state": _state_shown_to(agent, each)}
            for each in message.deliveries.select_related("agent").order_by("pk")
        ],
        "request": {"state": request["state"], "answer_id": request["answer__uid"]} if request else None,
    }


@tool_handler
@atomic
def cancel_message(agent: Agent, id: str) -> dict[str, Any]:
    call_off(_own_message(agent, id), "its sender no longer wants it", by=agent)
    return message_status(agent, id)


@atomic
def call_off(message: Message, why: str, by: Agent) -> None:
    """Takes back what no adapter has been given, and cancels the message's request."""
    requests.cancel(Request.objects.filter(message=message), why, by)
    requests.withdraw(message, Reason.CALLED_OFF)


@tool_handler
def list_requests(agent: Agent) -> dict[str, Any]:
    follows_renames = may(agent, Right.SEE_FORWARDS)
    most = limits.LISTED_REQUESTS
    sent = _describe(agent.requests_sent.all(), follows_renames, most + 1)
    received = _describe(agent.requests_to_answer.all(), follows_renames, most + 1)
    listed = {"sent": sent[:most], "received": [each | {"reason": None} for each in received[:most]]}
    return listed | ({"more": True} if max(len(sent), len(received)) > most else {})


def every_open_request() -> list[dict[str, Any]]:
    return _describe(Request.objects.all(), follows_renames=True)


def replies_awaited(agent: Agent, id: str, after: int) -> QuerySet[Delivery]:
    """Gives the entries that end a wait for the answer to this message. A progress note is none."""
    replies = list(Message.objects.filter(reply_to=id, final=True).values_list("pk", flat=True))
    received = Delivery.objects.received_by(agent).filter(message__in=replies).values_list("pk", "agent", "seq")
    # What was closed before a take-over is numbered in another inbox.
    pks = [pk for pk, agent_pk, seq in received if seq and (seq > after if agent_pk == agent.pk else not after)]
    entries = Delivery.objects.filter(pk__in=pks)
    request = Request.objects.filter(message__uid=id, asker=agent).first() if pks else None
    if not request:
        return entries
    by_recipient = Q(message__sender=request.recipient_id) | Q(message__sender__merged_into=request.recipient_id)
    for ending in (
        Q(message__kind=Message.Kind.DM) & by_recipient if request.recipient_id else None,
        _CLOSING_NOTICES.get(request.state),
    ):
        if ending and entries.filter(ending).exists():
            return entries.filter(ending)
    return entries.filter(message__kind=Message.Kind.REQUEST_STALLED, open=True)


def is_own(message: Message, agent: Agent) -> bool:
    sender = message.sender
    return sender is not None and agent.pk in (sender.pk, sender.merged_into_id)


def _own_message(agent: Agent, id: str) -> Message:
    message = Message.objects.filter(uid=id).defer("body").first()
    if not message or not is_own(message, agent):
        raise unknown_message(id)
    return message


def _state_shown_to(sender: Agent, delivery: Delivery) -> str:
    if delivery.agent and not sees_read_state(sender, delivery.agent):
        return Delivery.State.QUEUED.value
    return delivery.state


def _describe(found: QuerySet[Request], follows_renames: bool, most: int | None = None) -> list[dict[str, Any]]:
    still_open = found.filter(state=Request.State.OPEN).select_related("message", "asker", "recipient")
    with_start = still_open.defer("message__body").annotate(start=Left("message__body", _PREVIEWED_CODE_POINTS))
    described = []
    for request in with_start.order_by("pk")[:most]:
        message = request.message
        assert message.reply_by
        described.append(
            {
                "id": message.uid,
                "from": request.asker.address if follows_renames else message.from_address,
                "to": request.recipient.address if follows_renames and request.recipient else message.to_address,
                "ts": timestamp(message.sent_at),
                "reply_by": timestamp(message.reply_by),
                "reason": request.reasons[-1] if request.reasons else None,
                "preview": preview(request.start) if request.start else None,
            }
        )
    return described
