"""The first page: is the mesh well, and if not, where to look."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from django.db.models import Case, Count, Q, QuerySet, When
from django.urls import reverse

from mesh.ledger.agents.lookup import operator
from mesh.ledger.agents.visibility import listed_to
from mesh.ledger.operator import alerts, delivery_list, statistics
from mesh.ledger.operator.traffic import PERIODS, Tally, Traffic, read_traffic
from mesh.models import Agent, Host

_AGENTS, _MOST_WOKEN, _LATEST = 8, 5, 8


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
    Concern(alerts.agents_needing_attention, "waiting", "agent/?show=needs_attention", "blocked or failed agent"),
    Concern(alerts.suspected_loops, "waiting", "chat/?show=suspected_loops", "suspected loop"),
    Concern(
        alerts.agents_past_wake_limit,
        "waiting",
        "agent/?show=past_wake_limit",
        "agent past the wake limit",
        "agents past the wake limit",
    ),
    Concern(alerts.contact_requests, "active", "contact/?show=requests", "contact request"),
    Concern(alerts.unread_by_operator, "active", "delivery/?view=unread", "message for you", "messages for you"),
]


def overview(period: str) -> dict[str, Any]:
    period = period if period in PERIODS else "hour"
    traffic, statuses = read_traffic(PERIODS[period]), statistics.agents_by_status()
    total = traffic.total
    live = Count("agents", filter=~Q(agents__status=Agent.Status.OFFLINE))
    offline_last = Case(When(status=Agent.Status.OFFLINE, then=1), default=0)
    return {
        "period": period,
        "periods": list(PERIODS),
        "concerns": _concerns(),
        "hosts": list(Host.objects.current().annotate(live=live).order_by("name")),
        "agents": list(listed_to(operator()).order_by(offline_last, "-seen_at")[:_AGENTS]),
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
