"""Pages back through the deliveries of a ledger of any size, by cursor. A page never reads more than a stretch."""

from collections.abc import Callable
from typing import NamedTuple

from django.db.models import F, QuerySet

from mesh.ledger.delivery import lifecycle
from mesh.ledger.messaging import search
from mesh.ledger.operator import alerts
from mesh.models import Delivery, Message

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

    @property
    def is_narrowed(self) -> bool:
        return self != Selection(self.words)


class Page(NamedTuple):
    deliveries: list[Delivery]  # The newest comes first. One without a pk stands for a post that had no recipient.
    before: int | None  # This is the cursor of the next page, if there may be one.
    is_past_filters: bool = False  # It shows the message of an id, which the tab or a filter would have hidden.


def browse(selection: Selection, before: int | None = None) -> Page:
    found = _selected(selection)
    if selection.words.strip():
        query = search.Search(selection.words)
        if message := query.named().first():
            return _by_id(found, selection, message, before)
        return _by_words(found, selection, query, before)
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


def _by_id(found: QuerySet[Delivery], selection: Selection, message: Message, before: int | None) -> Page:
    if found.filter(message=message).exists():
        return _by_pk(found.filter(message=message), before)
    if message.deliveries.exists():
        return _by_pk(message.deliveries.all(), before)._replace(is_past_filters=True)
    return Page([lifecycle.new_posted(message)], None, is_past_filters=selection.is_narrowed)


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


def _by_words(found: QuerySet[Delivery], selection: Selection, query: search.Search, before: int | None) -> Page:
    """Gives a page of matches. It holds whole messages, each with all its deliveries."""
    most = search.RECENT_MATCHES if selection.is_narrowed else PAGE + 1
    matches = query.messages_or_their_posts(most, before)
    rows = list(found.filter(message__in=matches).order_by("-message", "pk").values_list("message", "pk"))
    unreceived = _unreceived_posts(matches, selection)
    message_pks = sorted([*(message for message, _ in rows), *(each.message_id for each in unreceived)], reverse=True)
    oldest = matches[-1] if len(matches) == most else 0
    if len(message_pks) > PAGE:
        oldest = message_pks[PAGE - 1]
    shown = _load([pk for message, pk in rows if message >= oldest])
    shown += [each for each in unreceived if each.message_id >= oldest]
    return Page(sorted(shown, key=lambda each: -each.message_id), oldest or None)


def _unreceived_posts(message_pks: list[int], selection: Selection) -> list[Delivery]:
    if selection.view or selection.state or selection.agent or selection.kind not in ("", Message.Kind.ROOM):
        return []
    posts = Message.objects.filter(pk__in=message_pks, deliveries=None).prefetch_related("outbound_posts")
    return [lifecycle.new_posted(post) for post in posts]


def _load(pks: list[int]) -> list[Delivery]:
    loaded = (
        Delivery.objects.select_related("agent", "message").prefetch_related("message__outbound_posts").in_bulk(pks)
    )
    return [loaded[pk] for pk in pks if pk in loaded]
