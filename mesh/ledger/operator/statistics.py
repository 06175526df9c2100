"""Counts how the mesh stands now. Each figure is read from an index that holds only the rows in question."""

from datetime import datetime
from typing import NamedTuple

from django.contrib.admin.models import LogEntry
from django.db.models import Count, Max, Min, Q

from mesh.ledger.operator import alerts
from mesh.models import Agent, Attempt, Delivery, Dismissal, Host, Membership, Message, OutboundPost, Request, Room

State = Delivery.State


class Queue(NamedTuple):
    depth: int
    oldest: datetime | None


def queue() -> Queue:
    """Counts the deliveries that their agent has not been shown yet. A quiet one may wait for any time."""
    waiting = Delivery.objects.filter(open=True, state=State.QUEUED)
    return Queue(**waiting.aggregate(depth=Count("pk"), oldest=Min("queued_at", filter=Q(wake=True))))


def deliveries_by_state(entries_ever: int) -> dict[str, int]:
    """Counts deliveries by state. The injected are too many to count, so they are what the other states leave."""
    counts = dict.fromkeys(State.values, 0) | _open_by_state()
    for state in (State.REPLIED, State.HANDLED):
        counts[state] = Delivery.objects.filter(state=state).count()
    dead = Delivery.objects.filter(state=State.DEAD).aggregate(all=Count("pk"), entries=Count("agent"))
    others = sum(count for state, count in counts.items() if state != State.INJECTED) + dead["entries"]
    return counts | {State.INJECTED: max(entries_ever - others, counts[State.INJECTED]), State.DEAD: dead["all"]}


def posts_by_outcome() -> dict[str, int]:
    counted = OutboundPost.objects.order_by().values_list("outcome").annotate(Count("pk"))
    return dict.fromkeys(OutboundPost.Outcome.values, 0) | dict(counted)


def agents_by_status() -> dict[str, int]:
    counted = Agent.objects.current().filter(kind=Agent.Kind.FLEET).values_list("status").annotate(Count("pk"))
    return dict.fromkeys(Agent.Status.values, 0) | dict(counted)


def requests_by_state() -> dict[str, int]:
    return dict.fromkeys(Request.State.values, 0) | dict(Request.objects.values_list("state").annotate(Count("pk")))


def agents_by_attention() -> dict[str, int]:
    counted = alerts.agents_needing_attention.all_rows().values_list("attention").annotate(Count("pk"))
    return dict.fromkeys(Agent.Attention.values, 0) | dict(counted)


def hosts_connected() -> dict[str, bool]:
    enrolled = Host.objects.current().exclude(enrolled_at=None)
    return {name: link is not None for name, link in enrolled.values_list("name", "link")}


def pulse() -> tuple[object, ...]:
    """Gives a value that differs after the changes that announce nothing, such as a plain acknowledgement."""
    return (
        Message.objects.aggregate(Max("pk")),
        Attempt.objects.aggregate(Max("pk")),
        Dismissal.objects.aggregate(Max("pk")),
        LogEntry.objects.aggregate(Max("pk")),
        Room.objects.aggregate(Max("pk")),
        set(Membership.objects.order_by().values_list("notify").annotate(Count("pk"), Max("pk"))),
        Request.objects.filter(check_at__isnull=False).count(),
        _open_by_state(),
        OutboundPost.objects.filter(outcome=OutboundPost.Outcome.PENDING).count(),
        alerts.failing_integrations().count(),
        alerts.contact_requests().count(),
        alerts.suspected_loops().count(),
    )


def _open_by_state() -> dict[str, int]:
    return dict(Delivery.objects.filter(open=True).values_list("state").annotate(Count("pk")))
