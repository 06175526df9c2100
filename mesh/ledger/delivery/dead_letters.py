"""Nothing vanishes in silence: what cannot be delivered is dead, with a reason, and its sender is told."""

from collections.abc import Iterable
from datetime import timedelta

from django.utils import timezone

from mesh.ledger.agents.lookup import successor
from mesh.ledger.db import fast_sql, wakeups
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery.filing import Filing
from mesh.models import Agent, Attempt, Delivery, Message
from mesh.protocol import limits

CANCELLED = "cancelled"
EXPIRED = "expired"
RELEASED = "released"
REVOKED = "revoked"
TOO_MANY_ATTEMPTS = "too_many_attempts"

_EXPLANATIONS = {
    CANCELLED: "the operator cancelled it",
    EXPIRED: "nobody took it before it expired",
    RELEASED: "the operator released that name",
    REVOKED: "the recipient or its host was revoked",
    TOO_MANY_ATTEMPTS: f"the recipient's session refused it {limits.DELIVERY_ATTEMPTS} times",
    "no_route": "there is no such address",
    "empty_room": "the room had no members",
    "not_member": "you are not in that room",
    "contact_required": "you may not write to that address",
}
EXPIRY_BATCH = 200


def explain(reason: str) -> str:
    return _EXPLANATIONS.get(reason, f"it was refused with the code {reason}")


def notify_sender(filing: Filing, sender: Agent, failed_id: str, to: str, reason: str) -> None:
    sender = successor(sender)
    if not sender.is_guest and not sender.retired_at:
        body = f"Your message {failed_id} to {to} was not delivered: {explain(reason)} ({reason})."
        filing.add_notice(Message.Kind.UNDELIVERABLE, sender, body, reply_to=failed_id)


def close(deliveries: list[Delivery], state: str) -> None:
    """Ends the entries' life in this state, and any injection still to come."""
    now = timezone.now()
    for delivery in deliveries:
        delivery.state, delivery.open, delivery.closed_at = state, False, now
        delivery.due_at = delivery.remind_at = None
    fast_sql.update(deliveries, "state", "open", "closed_at", "due_at", "remind_at", "reason")
    wakeups.announce(wakeups.DELIVERIES, (delivery.agent_id for delivery in deliveries))


@atomic
def bury(keys: Iterable[int], reason: str) -> int:
    """Makes these deliveries dead, if they are still open."""
    still_open = Delivery.objects.filter(pk__in=keys, open=True).order_by("pk")
    deliveries = list(still_open.select_related("agent", "message__sender").defer("message__body"))
    filing = Filing()
    for delivery in deliveries:
        delivery.reason, message = reason, delivery.message
        # That mail expired unread in a guest's inbox would tell the sender what the guest has read.
        unread_by_guest = reason == EXPIRED and delivery.agent and delivery.agent.is_guest
        if message.kind == Message.Kind.DM and message.sender and not unread_by_guest:
            notify_sender(filing, message.sender, message.uid, delivery.recipient, reason)
    close(deliveries, Delivery.State.DEAD)
    filing.save()
    return len(deliveries)


def expire_some() -> bool:
    """Buries a small batch of the mail that has waited too long, and says whether there may be more."""
    cutoff = timezone.now() - timedelta(seconds=limits.EXPIRY_SECONDS)
    keys = list(Delivery.objects.filter(open=True, queued_at__lt=cutoff).values_list("pk", flat=True)[:EXPIRY_BATCH])
    return bool(keys) and bool(bury(keys, EXPIRED))


def log_action(deliveries: list[Delivery], action: str, actor: str) -> None:
    Attempt.objects.bulk_create(Attempt(delivery=d, kind="action", detail=action, actor=actor) for d in deliveries)
