"""Gives up on what cannot be delivered, and tells its sender why, so that nothing vanishes in silence."""

from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from mesh.ledger.agents.lookup import successor
from mesh.ledger.agents.visibility import Right, may, sees_read_state
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import kinds, lifecycle, requests
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.delivery.lifecycle import Reason
from mesh.ledger.delivery.notices import Words
from mesh.models import Agent, Delivery, Message
from mesh.protocol import limits

EXPIRY_BATCH = 200
_EXPLANATIONS: dict[str, str] = {
    Reason.CANCELLED: "the operator cancelled it",
    Reason.CALLED_OFF: "it was called off before any session had it",
    Reason.DEADLINE: "its deadline passed before any session had it",
    Reason.EXPIRED: "nobody took it before it expired",
    Reason.RELEASED: "the operator released that name",
    Reason.FORGOTTEN: "the recipient's session has ended for good",
    Reason.REVOKED: "the recipient or its host was revoked",
    Reason.TOO_MANY_ATTEMPTS: f"the recipient's session refused it {limits.DELIVERY_ATTEMPTS} times",
    Reason.NO_ROUTE: "there is no such address",
    Reason.EMPTY_ROOM: "the room had no members",
    Reason.NOT_MEMBER: "you are not in that room",
    Reason.CONTACT_REQUIRED: "you may not write to that address",
}


@atomic
def give_up(deliveries: QuerySet[Delivery], reason: str) -> int:
    """Makes dead letters of those that are still open, tells their senders, and gives how many they were."""
    filing = Filing()
    still_open = deliveries.filter(open=True).order_by("pk")
    for delivery in still_open.select_related("agent", "message__sender").defer("message__body"):
        message = delivery.message
        if not (message.sender and kinds.of(message).tells_sender_when_dead):
            continue
        if reason == Reason.EXPIRED and not delivery.wake:
            continue
        # A message expires only if it is unread, so the notice would show what the recipient reads.
        if reason == Reason.EXPIRED and delivery.agent and not sees_read_state(message.sender, delivery.agent):
            continue
        notify_sender(filing, message.sender, message.uid, delivery.recipient, reason)
        if message.reply_by and may(message.sender, Right.SEE_DEAD_LETTERS):  # Any other asker waits for its deadline.
            requests.mark_dead(message)
    count = lifecycle.mark_dead(deliveries, reason)
    filing.save()
    return count


def expire_some() -> bool:
    """Gives up on a small batch of the mail that has waited too long, and says whether there may be more."""
    cutoff = timezone.now() - timedelta(seconds=limits.EXPIRY_SECONDS)
    pks = list(Delivery.objects.filter(open=True, queued_at__lt=cutoff).values_list("pk", flat=True)[:EXPIRY_BATCH])
    return bool(pks) and give_up(Delivery.objects.filter(pk__in=pks), Reason.EXPIRED) > 0


def notify_sender(filing: Filing, sender: Agent, failed_id: str, to: str, reason: str) -> None:
    """Files an `undeliverable` notice, if the sender is still there and may learn of dead letters."""
    sender = successor(sender)
    if may(sender, Right.SEE_DEAD_LETTERS) and not sender.retired_at:
        body = Words.UNDELIVERABLE.fill(id=failed_id, to=to, why=explain(reason), reason=reason)
        filing.file_notice(Message.Kind.UNDELIVERABLE, sender, body, reply_to=failed_id)


@atomic
def take_back_notice(message: Message) -> None:
    """Withdraws the `undeliverable` notice about a requeued message, and corrects it if its sender may have seen it."""
    notices = Delivery.objects.filter(
        message__reply_to=message.uid, message__kind__in=[Message.Kind.UNDELIVERABLE, Message.Kind.REQUEUED]
    )
    latest = notices.select_related("message", "agent").order_by("pk").last()
    if not (message.sender and latest and latest.message.kind == Message.Kind.UNDELIVERABLE):
        return
    lifecycle.mark_withdrawn(notices.filter(pk=latest.pk))
    sender = successor(message.sender)
    if not _may_have_been_seen(latest):
        # Otherwise a wait for an answer to the message would end with this notice.
        Message.objects.filter(pk=latest.message_id).update(reply_to=None)
    elif not sender.retired_at:
        body = Words.REQUEUED.fill(id=message, to=message.to_address)
        filing = Filing()
        filing.file_notice(Message.Kind.REQUEUED, sender, body, reply_to=message.uid)
        filing.save()


def explain(reason: str) -> str:
    return _EXPLANATIONS.get(reason, f"it was refused with the code {reason}")


def _may_have_been_seen(notice: Delivery) -> bool:
    """Reading an inbox leaves no trace, and a push may be under way, so only an agent that was away has not seen it."""
    agent = notice.agent
    if not notice.open or not agent:
        return True
    return agent.status != Agent.Status.OFFLINE or agent.seen_at > notice.queued_at
