"""Sums up what became of the team's requests in a span of time."""

from datetime import timedelta
from typing import NamedTuple

from django.db.models import Count
from django.utils import timezone

from mesh.ledger.operator.team import work
from mesh.models import Request

_LATEST_ANSWERS = 5


class Summary(NamedTuple):
    asked: int
    closed: dict[str, int]  # This counts those that closed in the span by their state, whenever they were asked.
    answered: list[Request]  # The latest comes first.


def sum_up(span: timedelta) -> Summary:
    start = timezone.now() - span
    states = [state for state in Request.State.values if state != Request.State.OPEN]
    closed = Request.objects.filter(closed_at__gte=start)
    counted = closed.filter(state__in=states).values_list("state").annotate(Count("pk"))
    answered = work.described(closed.filter(state=Request.State.ANSWERED)).order_by("-closed_at")
    return Summary(
        asked=Request.objects.filter(opened_at__gte=start).count(),
        closed=dict.fromkeys(states, 0) | dict(counted),
        answered=list(answered[:_LATEST_ANSWERS]),
    )
