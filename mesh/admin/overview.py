"""The first page: what needs the operator, what the team has done, and whether the mesh is well."""

import json
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from django.db.models import Case, Count, Q, QuerySet, When
from django.urls import reverse

from mesh.ledger.agents.lookup import operator
from mesh.ledger.agents.visibility import listed_to
from mesh.ledger.delivery import stalls
from mesh.ledger.operator import alerts, delivery_list, statistics
from mesh.ledger.operator.team import attention, summary, work
from mesh.ledger.operator.traffic import PERIODS, Tally, Traffic, read_traffic
from mesh.models import Agent, Host

_AGENTS, _MOST_WOKEN, _LATEST = 10, 5, 8
_SPANS = {
    "1h": ("hour", timedelta(hours=1)),
    "12h": ("12 hours", timedelta(hours=12)),
    "1d": ("day", timedelta(days=1)),
    "3d": ("3 days", timedelta(days=3)),
    "7d": ("7 days", timedelta(days=7)),
}
_A_NIGHT = "12h"


class Concern(NamedTuple):
    rows: Callable[[], QuerySet[Any]]
    tone: str
    page: str
    one: str
    several: str = ""  # where an s at the end will not do


_CONCERNS = [
    Concern(alerts.recent_dead_letters, "bad", "delivery/?view=dead", "dead letter"),
    Concern(alerts.troubled_posts, "bad", "delivery/?view=posts", "uncertain or failed post"),
    Concern(alerts.failing_integrations, "bad", "integration/?show=failing", "failing integration"),
    Concern(alerts.duplicated_hosts, "bad", "host/?show=duplicated", "host with two daemons", "hosts with two daemons"),
    Concern(alerts.long_open, "waiting", "delivery/?view=long", "open over an hour", "open over an hour"),
    Concern(alerts.suspected_loops, "waiting", "chat/?show=suspected_loops", "suspected loop"),
    Concern(alerts.contact_requests, "active", "contact/?show=requests", "contact request"),
    Concern(alerts.unread_by_operator, "active", "delivery/?view=unread", "message for you", "messages for you"),
]


def overview(query: Mapping[str, Any]) -> dict[str, Any]:
    return _team(query.get("away", "")) | _mesh(query.get("period", ""))


def _team(span: str) -> dict[str, Any]:
    span = span if span in _SPANS else _A_NIGHT
    words, length = _SPANS[span]
    agents = work.with_open_requests(listed_to(operator()))
    offline_last = Case(When(status=Agent.Status.OFFLINE, then=1), default=0)
    return {
        "needs": attention.find_needs(),
        "span": span,
        "span_words": words,
        "spans": {name: words for name, (words, _) in _SPANS.items()},
        "away": summary.sum_up(length),
        "open": work.count_open(stalls.find_stalled()),
        "agents": list(agents.order_by(offline_last, "-attention", "-owes", "address")[:_AGENTS]),
    }


def _mesh(period: str) -> dict[str, Any]:
    period = period if period in PERIODS else "hour"
    traffic, statuses = read_traffic(PERIODS[period]), statistics.agents_by_status()
    total = traffic.total
    live = Count("agents", filter=~Q(agents__status=Agent.Status.OFFLINE))
    return {
        "period": period,
        "periods": list(PERIODS),
        "concerns": _concerns(),
        "hosts": list(Host.objects.current().annotate(live=live).order_by("name")),
        "live_agents": statuses["idle"] + statuses["busy"],
        "busy_agents": statuses["busy"],
        "queue": statistics.queue(),
        "sent": total.messages.total(),
        "injected": total.latencies.total(),
        "p50": total.percentile(0.5),
        "p99": total.percentile(0.99),
        "plots": _plots(traffic),
        "slot_minutes": PERIODS[period].slot_seconds // 60,
        "behind": traffic.behind,
        "most_woken": _most_woken(total),
        "latest": delivery_list.browse(delivery_list.Selection()).deliveries[:_LATEST],
    }


def _concerns() -> list[dict[str, Any]]:
    return [
        {
            "count": count,
            "words": concern.one if count == 1 else concern.several or f"{concern.one}s",
            "tone": concern.tone,
            "url": f"{reverse('admin:index')}mesh/{concern.page}",
        }
        for concern in _CONCERNS
        if (count := concern.rows().count())
    ]


def _plots(traffic: Traffic) -> str:
    slots = traffic.slots.values()
    return json.dumps(
        {
            "starts": list(traffic.slots),
            "messages": [slot.messages.total() for slot in slots],
            "p50": [slot.percentile(0.5) for slot in slots],
            "p99": [slot.percentile(0.99) for slot in slots],
        }
    )


def _most_woken(total: Tally) -> list[dict[str, Any]]:
    ranked = total.wakes.most_common(_MOST_WOKEN)
    agents = Agent.objects.in_bulk([int(key) for key, _ in ranked])
    return [{"agent": agents[int(key)], "wakes": wakes, "share": 100 * wakes // ranked[0][1]} for key, wakes in ranked]
