"""Records what adapters answer: that the session has a message, or that it would not take it."""

from collections.abc import Collection
from typing import NamedTuple

from mesh.ledger.agents.callers import Caller, find_callers
from mesh.ledger.db import fast_sql
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import dead_letters, lifecycle, requests
from mesh.models import Delivery


class Receipt(NamedTuple):
    """An adapter's acknowledgement of a delivery or, with the code in `refusal`, its refusal."""

    recipient: Caller
    id: str
    redelivery: int | None = None
    refusal: str | None = None
    retryable: bool = True


@atomic
def record_all(receipts: list[Receipt]) -> None:
    """Applies the receipts in order. One that is late, repeated or about another agent's mail changes nothing."""
    agents = find_callers({receipt.recipient for receipt in receipts})
    known = [(each, (each.id, agent.id)) for each in receipts if (agent := agents.get(each.recipient))]
    deliveries = fast_sql.fetch_pairs(
        Delivery, ("message__uid", "agent_id"), {pair for _, pair in known}, related=("kind", "room_id")
    )
    batch = lifecycle.Batch()
    for receipt, pair in known:
        if not (delivery := deliveries.get(pair)):
            continue
        if receipt.refusal is None:
            lifecycle.mark_injected(batch, delivery, receipt.redelivery)
        else:
            lifecycle.mark_refused(batch, delivery, receipt.refusal, receipt.retryable)
    batch.save()
    for delivery in batch.crossed:
        requests.note_shown_too_late(delivery)
    for reason in {delivery.reason for delivery in batch.exhausted}:
        pks = [delivery.pk for delivery in batch.exhausted if delivery.reason == reason]
        dead_letters.give_up(Delivery.objects.filter(pk__in=pks), reason)


@atomic
def record_pushes(pushed: Collection[tuple[int, str]]) -> None:
    """Records that adapters have these deliveries, each given as its agent's pk and its message's id."""
    pairs = {(id, agent_pk) for agent_pk, id in pushed}
    found = fast_sql.fetch_pairs(Delivery, ("message__uid", "agent_id"), pairs, related=("kind", "room_id"))
    lifecycle.mark_pushed(Delivery.objects.filter(pk__in=[delivery.id for delivery in found.values()]))
