"""Limits how often other agents may wake one agent in an hour. Past the limit, their messages to it are quiet."""

from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models import Count, DateTimeField, ExpressionWrapper, OuterRef, QuerySet, Subquery, Value
from django.utils import timezone

from mesh.ledger.db import fast_sql
from mesh.ledger.db.transactions import atomic
from mesh.models import Agent, Delivery, Message, Wake
from mesh.protocol import guards, limits

_PERIOD = timedelta(seconds=limits.WAKE_LIMIT_SECONDS)


def limit() -> int:
    """Gives the most wakes an hour, or 0 if there is no limit."""
    return settings.TRANSIT["wake_limit"]


def applies(message: Message, recipient: Agent) -> bool:
    """A notice or a channel delivery has no sender, and is never held back."""
    is_from_an_agent = message.sender_id is not None
    return bool(limit()) and is_from_an_agent and guards.falls_under_wake_limit(message.from_address, recipient.address)


def enforce(deliveries: list[Delivery], now: datetime) -> None:
    """Counts these unsaved deliveries as wakes, and makes those quiet for which the hour has no room."""
    if not limit():
        return
    limited = [(each, each.agent) for each in deliveries if each.wake and each.agent]
    limited = [(delivery, agent) for delivery, agent in limited if applies(delivery.message, agent)]
    if not limited:
        return
    recent = _recent(now).filter(agent__in={agent.pk for _, agent in limited})
    counts = dict(recent.values_list("agent").annotate(Count("pk")))
    wakes = []
    for delivery, agent in limited:
        delivery.wake = counts.get(agent.pk, 0) < limit()
        if delivery.wake:
            counts[agent.pk] = counts.get(agent.pk, 0) + 1
            wakes.append(fast_sql.new(Wake, agent=agent, at=now))
    fast_sql.insert(wakes)


def agents_past_it() -> QuerySet[Agent]:
    if not limit():
        return Agent.objects.none()
    counted = _recent(timezone.now()).values("agent").annotate(wakes=Count("pk"))
    return Agent.objects.current().filter(pk__in=counted.filter(wakes__gte=limit()).values("agent"))


def with_room_at(agents: QuerySet[Agent]) -> QuerySet[Any]:
    """Adds `room_at`: when others can wake the agent again, or None if they can now."""
    if not limit():
        return agents.annotate(room_at=Value(None, DateTimeField()))
    latest_first = _recent(timezone.now()).filter(agent=OuterRef("pk")).order_by("-at")
    filling = Subquery(latest_first.values("at")[limit() - 1 : limit()])
    return agents.annotate(room_at=ExpressionWrapper(filling + _PERIOD, DateTimeField()))


def has_room_at(agent: Agent) -> datetime | None:
    return with_room_at(Agent.objects.filter(pk=agent.pk)).get().room_at


@atomic
def forget_old_wakes() -> None:
    Wake.objects.filter(at__lte=timezone.now() - _PERIOD).delete()


def _recent(now: datetime) -> QuerySet[Wake]:
    return Wake.objects.filter(at__gt=now - _PERIOD)
