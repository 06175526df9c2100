"""Pages back through the deliveries of a ledger of any size, by cursor. A page never reads more than a stretch."""

from collections.abc import Callable
from typing import NamedTuple

from django.db.models import F, QuerySet

from mesh.ledger.messaging import search
from mesh.ledger.operator import alerts
from mesh.models import Delivery
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import parse_id

PAGE = 50
STRETCH = 20_000  # One page looks through at most this many rows.

VIEWS: dict[str, Callable[[], QuerySet[Delivery]]] = {
    "open": lambda: Delivery.objects.filter(open=True),
    "long": alerts.long_open,
    "dead": alerts.recent_dead_letters,
    "posts": alerts.troubled_posts,
    "unread": alerts.unread_by_operator,
}
_OPEN_STATES = (Delivery.State.QUEUED, Delivery.State.READ)


class Selection(NamedTuple):
    words: str = ""  # A message's id may stand here too.
    view: str = ""
    state: str = ""
    kind: str = ""
    agent: int | None = None


class Page(NamedTuple):
    deliveries: list[Delivery]  # The newest comes first.
    before: int | None  # This is the cursor of the next page, if there may be one.


def browse(selection: Selection, before: int | None = None) -> Page:
    found = _selected(selection)
    if uid := _as_id(selection.words):
        return _by_pk(found.filter(message__uid=uid), before)
    if selection.words.strip():
        return _by_words(found, selection, before)
    if selection.view or selection.state in (*_OPEN_STATES, Delivery.State.DEAD):
        return _by_pk(found, before)
    if selection.agent:
        return _by_stretch(found, Delivery.objects.filter(agent=selection.agent), "seq", before)
    return _by_stretch(found, Delivery.objects.all(), "pk", before)


def _selected(selection: Selection) -> QuerySet[Delivery]:
    wanted = {"state": selection.state, "message__kind": selection.kind, "agent": selection.agent}
    found = VIEWS[selection.view]() if selection.view else Delivery.objects.all()
    # These two change nothing in the selection, but lead the database to a small index.
    if selection.state in _OPEN_STATES:
        found = found.filter(open=True)
    elif selection.state == Delivery.State.DEAD and selection.agent:
        found = found.alias(to=F("agent") + 0)
        wanted["to"] = wanted.pop("agent")
    return found.filter(**{name: value for name, value in wanted.items() if value})


def _as_id(typed: str) -> str | None:
    try:
        return parse_id(typed)
    except TransitError:
        return None


def _by_pk(few: QuerySet[Delivery], before: int | None) -> Page:
    # Python sorts them, because the database would walk the whole table for this order, and not their small index.
    pks = sorted((pk for pk in few.values_list("pk", flat=True) if not before or pk < before), reverse=True)
    return Page(_load(pks[:PAGE]), pks[PAGE - 1] if len(pks) > PAGE else None)


def _by_stretch(found: QuerySet[Delivery], whole: QuerySet[Delivery], number: str, before: int | None) -> Page:
    last = whole.order_by(f"-{number}").values_list(number, flat=True).first() or 0
    end = min(before or last + 1, last + 1)
    start = end - STRETCH
    stretch = found.filter(**{f"{number}__gte": start, f"{number}__lt": end}).order_by(f"-{number}")
    rows = list(stretch.values_list("pk", number)[: PAGE + 1])
    following = rows[PAGE - 1][1] if len(rows) > PAGE else start if start > 1 else None
    return Page(_load([pk for pk, _ in rows[:PAGE]]), following)


def _by_words(found: QuerySet[Delivery], selection: Selection, before: int | None) -> Page:
    """Gives a page of matches. It holds whole messages, each with all its deliveries."""
    most = PAGE + 1 if selection == Selection(selection.words) else search.RECENT_MATCHES
    matches = search.newest_matches(selection.words, most, before)
    rows = list(found.filter(message__in=matches).order_by("-message", "pk").values_list("message", "pk"))
    if len(rows) <= PAGE:
        return Page(_load([pk for _, pk in rows]), matches[-1] if len(matches) == most else None)
    oldest = rows[PAGE - 1][0]
    return Page(_load([pk for message, pk in rows if message >= oldest]), oldest)


def _load(pks: list[int]) -> list[Delivery]:
    loaded = (
        Delivery.objects.select_related("agent", "message").prefetch_related("message__outbound_posts").in_bulk(pks)
    )
    return [loaded[pk] for pk in pks if pk in loaded]
