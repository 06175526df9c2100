"""Full-text search, on SQLite's FTS5 or PostgreSQL's own. The migration that makes the index explains it."""

import re
from typing import Any

from django.db import connection
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.expressions import RawSQL

from mesh.ledger.presentation import entries_for, page_of
from mesh.models import Agent, Delivery, Message
from mesh.protocol import limits

_MOST_WORDS = 32
_SQLITE = "SELECT rowid FROM mesh_message_words WHERE mesh_message_words MATCH %s"
_POSTGRESQL = "SELECT id FROM mesh_message WHERE mesh_words(body) @@ plainto_tsquery('simple', %s)"


def matching(query: str) -> QuerySet[Message]:
    """The messages that hold every word of the query. Nothing in it is syntax."""
    words = re.findall(r"[^\W_]+", query)[:_MOST_WORDS]
    if not words:
        return Message.objects.none()
    if connection.vendor == "postgresql":
        return Message.objects.filter(pk__in=RawSQL(_POSTGRESQL, [" ".join(words)]))
    return Message.objects.filter(pk__in=RawSQL(_SQLITE, [" ".join(f'"{word}"' for word in words)]))


def search_messages(
    agent: Agent, query: str, room: str | None = None, limit: int = limits.PAGE_ENTRIES
) -> dict[str, Any]:
    selves = [agent.pk, *agent.merged.values_list("pk", flat=True)]
    received = Exists(Delivery.objects.filter(message=OuterRef("pk"), agent__in=selves))
    found = matching(query).filter(Q(sender__in=selves) | received)
    if room:
        found = found.filter(to_address=f"#{room}")
    entries, more = page_of(entries_for(agent.pk, found.order_by("-pk")[: limit + 1]), limit)
    return {"entries": entries, "more": more}
