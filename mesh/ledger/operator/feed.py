"""Lets the operator follow what is said, in the order of its commit: messages, and replies to chat services."""

import bisect
import heapq
import itertools
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from django.db.models import Max
from django.utils import timezone

from mesh.ledger.delivery.rendering import Entry, entry_of, entry_of_post, page_of
from mesh.ledger.operator.catalogue import Count
from mesh.ledger.operator.feed_view import Narrowing, View
from mesh.models import Message, OutboundPost
from mesh.protocol import limits
from mesh.protocol.errors import invalid
from mesh.protocol.text import label

_LONGEST_SECONDS = 36_500 * limits.DAY


class _Request(msgspec.Struct):
    """Asks for the first page, which starts `last` back, or for the one after the cursors of another."""

    after: Count | None = None
    after_reply: Count | None = None
    last: Count | None = 0  # None stands for all.
    view: View | None = None  # A host of 0.1.0 gives none, and gets no replies.


class _Cursors(NamedTuple):
    """Holds a pk of a message, and one of an outbound post."""

    message: int
    reply: int


def read_feed(given: dict[str, Any]) -> dict[str, Any]:
    """Gives a page, with the `cursor` and `reply_cursor` to pass as `after` and `after_reply` for the next."""
    try:
        request = msgspec.convert(given, _Request)
    except msgspec.ValidationError as problem:
        raise invalid(f"The arguments of tail are wrong ({label(str(problem))}); correct them.") from None
    end = _Cursors(_newest_pk(Message), _newest_pk(OutboundPost) if request.view else 0)
    if request.after is not None and request.after >= end.message and (request.after_reply or 0) >= end.reply:
        return _page([], False, end)  # A ledger that was restored from a backup ends earlier.
    view = request.view or View()
    narrowing = Narrowing(view)
    if request.after is None:
        start = _first_cursors(narrowing, view.since, request.last, end)
    else:
        start = _Cursors(request.after, request.after_reply or 0)
    return _read_between(narrowing, start, end)


def _first_cursors(narrowing: Narrowing, since: int | None, last: int | None, end: _Cursors) -> _Cursors:
    floor = _Cursors(0, 0)
    if since:
        cutoff = timezone.now() - timedelta(seconds=min(since, _LONGEST_SECONDS))
        floor = _Cursors(_last_before(Message, cutoff), _last_before(OutboundPost, cutoff))
    if last is None:
        return floor
    messages = narrowing.messages(floor.message, end.message, last, newest_first=True)
    replies = narrowing.replies(floor.reply, end.reply).order_by("-pk").values_list("created_at", "pk")[:last]
    newest = heapq.merge(
        ((at, pk, True) for at, pk in messages.values_list("created_at", "pk").iterator()),
        ((at, pk, False) for at, pk in replies.iterator()),
        key=lambda row: row[0],
        reverse=True,
    )
    start = end
    for _, pk, is_message in itertools.islice(newest, last):
        start = start._replace(message=pk - 1) if is_message else start._replace(reply=pk - 1)
    return start


def _read_between(narrowing: Narrowing, start: _Cursors, end: _Cursors) -> dict[str, Any]:
    most = limits.PAGE_ENTRIES_MAX + 1
    messages = narrowing.messages(start.message, end.message, most)
    replies = narrowing.replies(start.reply, end.reply).select_related("message", "agent").order_by("pk")[:most]
    said: list[Any] = list(heapq.merge(messages, replies, key=attrgetter("created_at")))
    entries = (entry_of(each) if isinstance(each, Message) else entry_of_post(each) for each in said)
    page, more = page_of(entries, limits.PAGE_ENTRIES_MAX)
    if not more:
        return _page(page, more, end)
    for each in said[: len(page)]:
        start = start._replace(message=each.pk) if isinstance(each, Message) else start._replace(reply=each.pk)
    return _page(page, more, start)


def _page(entries: list[Entry], more: bool, cursors: _Cursors) -> dict[str, Any]:
    return {"messages": entries, "more": more, "cursor": cursors.message, "reply_cursor": cursors.reply}


def _newest_pk(model: type[Message | OutboundPost]) -> int:
    return model.objects.aggregate(pk=Max("pk", default=0))["pk"]


def _last_before(model: type[Message | OutboundPost], cutoff: datetime) -> int:
    """Gives the pk up to which rows are older than the cutoff. No index holds all times, but pks follow them."""
    times = model.objects.order_by("pk").values_list("created_at", flat=True)
    pks = range(1, _newest_pk(model) + 1)
    return bisect.bisect_left(pks, cutoff, key=lambda pk: times.filter(pk__gte=pk)[0])
