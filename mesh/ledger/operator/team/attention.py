"""Gathers what in the team needs the operator, with enough of each to say what to do."""

from typing import Any, NamedTuple

from django.db.models import Count, OuterRef, QuerySet, Subquery

from mesh.ledger.agents.lookup import operator
from mesh.ledger.delivery import wake_limit
from mesh.ledger.delivery.chat_keys import chat_pk
from mesh.ledger.operator import alerts
from mesh.ledger.operator.team import work
from mesh.models import Edit, Overlap

SHOWN = 5  # of each kind


class Some(NamedTuple):
    rows: list[Any]
    more: int  # This counts the rest.


class Needs(NamedTuple):
    questions: Some  # These are open requests to the operator.
    stuck: Some
    overdue: Some
    overlaps: Some
    past_wake_limit: Some

    @property
    def any(self) -> bool:
        return any(kind.rows for kind in self)


def find_needs() -> Needs:
    return Needs(
        questions=_some(work.described(operator().requests_to_answer.open()).order_by("pk")),
        stuck=_some(work.with_open_requests(alerts.agents_needing_attention()).order_by("attention_since")),
        overdue=_some(work.described(alerts.overdue_requests()).order_by("-closed_at")),
        overlaps=_overlaps(),
        past_wake_limit=_some(wake_limit.with_room_at(alerts.agents_past_wake_limit()).order_by("address")),
    )


def _overlaps() -> Some:
    """Each row stands for a pair, and has the `path` of its latest file, how many `files` it shares, and its `chat`."""
    edits = Edit.objects.filter(agent=OuterRef("agent"), file=OuterRef("file"))
    of_the_pair = Overlap.objects.recent().filter(agent=OuterRef("agent"), other=OuterRef("other"))
    described = alerts.overlapping_edits().annotate(
        path=Subquery(edits.values("path")[:1]),
        files=Subquery(of_the_pair.values("agent").annotate(count=Count("file", distinct=True)).values("count")),
    )
    some = _some(described.order_by("-at"))
    for overlap in some.rows:
        overlap.chat = chat_pk(overlap.agent, overlap.other)
    return some


def _some(found: QuerySet[Any]) -> Some:
    return Some(list(found[:SHOWN]), max(found.values("pk").count() - SHOWN, 0))
