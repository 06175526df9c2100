"""Lets the operator follow every message, in the order of its commit."""

from typing import Any

from mesh.ledger.delivery.rendering import entry_of, page_of
from mesh.models import Message
from mesh.protocol import limits


def read_feed(after: int | None, last: int = 0) -> dict[str, Any]:
    """Gives the next page, and the `cursor` to pass as `after` for the one after it. It starts `last` messages back."""
    newest_first = Message.objects.order_by("-pk").values_list("pk", flat=True)
    if after is None:
        after = newest_first[last : last + 1].first() or 0
    after = min(after, newest_first.first() or 0)  # A ledger that was restored from a backup ends earlier.
    messages = list(Message.objects.filter(pk__gt=after).order_by("pk")[: limits.PAGE_ENTRIES_MAX + 1])
    page, more = page_of(map(entry_of, messages), limits.PAGE_ENTRIES_MAX)
    return {"messages": page, "more": more, "cursor": messages[len(page) - 1].pk if page else after}
