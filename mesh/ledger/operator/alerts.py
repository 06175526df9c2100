"""Finds what waits for the operator. The overview counts each of these, and links to the list of the same rows.

Each can be cleared. Dead letters, posts, messages and contact requests are dealt with one by one, and keep that on
their own rows. The rest are states that last, each of which is an `Alert`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Exists, F, Max, Model, OuterRef, Q, QuerySet, Subquery, TextField, Value
from django.db.models.functions import Cast, Concat
from django.utils import timezone

from mesh.ledger.agents.lookup import operator
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import wake_limit
from mesh.ledger.delivery.lifecycle import Reason
from mesh.ledger.integrations import outbound
from mesh.models import Agent, Chat, Contact, Delivery, Dismissal, Host, Integration, Overlap, Request, Wake
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.text import quoted

LONG_WAIT = timedelta(hours=1)
RECENT = timedelta(days=7)
_NEWEST_DEAD = 1000
_LISTED = 1000  # of each alert

Rows = Callable[[], QuerySet[Any]]


@dataclass(frozen=True)
class Alert:
    """A state that needs attention until it ends or is dismissed. Calling it gives the rows that still do."""

    do_not_call_in_templates = True

    name: str
    words: str  # what it says of a row, after the row's name
    all_rows: Rows  # with the dismissed ones
    occurrence: tuple[str | Subquery, ...]

    def __call__(self) -> QuerySet[Any]:
        same = {"subject": Cast(OuterRef("pk"), TextField()), "occurrence": OuterRef("occurrence")}
        dismissed = Dismissal.objects.filter(alert=self.name, **same)
        return self.all_rows().alias(occurrence=self._occurrence_as_text()).filter(~Exists(dismissed))

    def holds_for(self, row: Model) -> bool:
        return isinstance(row, self.all_rows().model) and self().filter(pk=row.pk).exists()

    @atomic
    def dismiss(self, row: Model) -> bool:
        """Dismisses this occurrence, and says whether there was one to dismiss."""
        for occurrence in self().filter(pk=row.pk).values_list(self._occurrence_as_text(), flat=True):
            Dismissal.objects.filter(alert=self.name, subject=row.pk).delete()
            Dismissal.objects.create(alert=self.name, subject=row.pk, occurrence=occurrence)
            return True
        return False

    def _occurrence_as_text(self) -> Concat:
        return Concat(*(Cast(part, TextField()) for part in self.occurrence), Value(""), output_field=TextField())


ALERTS: dict[str, Alert] = {}


def alert(name: str, words: str, *occurrence: str | Subquery) -> Callable[[Rows], Alert]:
    """Declares an alert. `occurrence` names what differs when it happens to a row again, such as when it began."""

    def declare(all_rows: Rows) -> Alert:
        ALERTS[name] = Alert(name, words, all_rows, occurrence)
        return ALERTS[name]

    return declare


def about(row: Model) -> dict[str, Alert]:
    return {name: each for name, each in ALERTS.items() if each.holds_for(row)}


def list_alerts() -> list[dict[str, str]]:
    return [describe(each, row) for each in ALERTS.values() for row in each()[:_LISTED]]


def describe(alert: Alert, row: Model) -> dict[str, str]:
    return {"alert": alert.name, "about": str(row), "key": str(row.pk)}


def find(name: str, typed: str) -> tuple[Alert, Model]:
    """Finds an alert, dismissed or not, by its row's key or name."""
    if not (found := ALERTS.get(name.strip().lower())):
        raise invalid(f"{quoted(name)} is not an alert; the alerts are {', '.join(ALERTS)}.")
    wanted, rows = typed.strip().lower(), found.all_rows()
    by_key = rows.alias(key_as_text=Cast("pk", TextField())).filter(key_as_text=wanted).first()
    if row := by_key or next((row for row in rows[:_LISTED] if str(row).lower() == wanted), None):
        return found, row
    raise TransitError("not_found", "That alert has ended, or never was; see what is left with `transit alert list`.")


def recent_dead_letters() -> QuerySet[Delivery]:
    """Gives the new dead letters that the operator has not dealt with. The old ones stay in the ledger for good."""
    newest = Delivery.objects.filter(state=Delivery.State.DEAD).order_by("-pk").values("pk")[:_NEWEST_DEAD]
    recent = Delivery.objects.filter(pk__in=newest, closed_at__gt=timezone.now() - RECENT)
    expected = Q(reason=Reason.CANCELLED) | Q(reason=Reason.EXPIRED, wake=False)
    return recent.filter(dismissed_at=None).exclude(expected)


@alert("open", "has been open for over an hour", "queued_at")
def long_open() -> QuerySet[Delivery]:
    waiting = Delivery.objects.filter(open=True, wake=True, queued_at__lt=timezone.now() - LONG_WAIT)
    return waiting.exclude(agent=operator())


def troubled_posts() -> QuerySet[Delivery]:
    """Gives the delivery that belongs to each post that failed or is uncertain."""
    posts = outbound.needing_attention()
    return Delivery.objects.filter(message__in=posts.values("message"), agent__in=posts.values("agent"))


def unread_by_operator() -> QuerySet[Delivery]:
    return Delivery.objects.filter(open=True, agent=operator())


@alert("failing", "is failing", "failing_since", "revision")
def failing_integrations() -> QuerySet[Integration]:
    has_no_target = Q(target_agent__retired_at__isnull=False) | Q(target_room__deleted_at__isnull=False)
    return Integration.objects.current().filter(Q(failing=True) | has_no_target, paused=False)


@alert("duplicated", "has two daemons", "duplicated_since")
def duplicated_hosts() -> QuerySet[Host]:
    return Host.objects.current().exclude(duplicated_at=None)


def contact_requests() -> QuerySet[Contact]:
    return Contact.objects.filter(state=Contact.State.PENDING, shown=True)


@alert("attention", "is blocked or has failed", "attention", "attention_since")
def agents_needing_attention() -> QuerySet[Agent]:
    return Agent.objects.current().exclude(attention="")


_LATEST_WAKE = Subquery(Wake.objects.filter(agent=OuterRef("pk")).order_by("-at").values("at")[:1])
agents_past_wake_limit = alert("wake-limit", "is past the wake limit", _LATEST_WAKE)(wake_limit.agents_past_it)


@alert("overdue", "had no answer by its deadline", "closed_at")
def overdue_requests() -> QuerySet[Request]:
    expired = Request.objects.filter(state=Request.State.EXPIRED, closed_at__gt=timezone.now() - RECENT)
    return expired.select_related("message")


@alert("overlap", "have edited the same file", "at")
def overlapping_edits() -> QuerySet[Overlap]:
    """Gives the latest overlap of each pair of live agents. The older agent's row stands for both."""
    offline = Agent.Status.OFFLINE
    of_live_pairs = Overlap.objects.recent().exclude(Q(agent__status=offline) | Q(other__status=offline))
    latest = of_live_pairs.filter(agent__lt=F("other")).values("agent", "other").annotate(latest=Max("pk"))
    return Overlap.objects.filter(pk__in=latest.values("latest")).select_related("agent", "other")


@alert("loop", "may be in a loop", "loop_stopped_at")
def suspected_loops() -> QuerySet[Chat]:
    return Chat.objects.filter(loop_stopped_at__gt=timezone.now() - timedelta(days=1))
