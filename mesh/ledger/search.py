"""Full-text search, on SQLite's FTS5 or PostgreSQL's own. The migration that makes the index explains it."""

import contextlib
import re
import unicodedata
from typing import Any

from django.db import connection
from django.db.models import Exists, OuterRef, Q, QuerySet

from mesh.ledger import word_index
from mesh.ledger.presentation import entries_for, page_of
from mesh.ledger.routing import unknown_room
from mesh.ledger.takeover import selves_of
from mesh.models import Agent, Delivery, Message, Room
from mesh.protocol import limits
from mesh.protocol.errors import TransitError

RECENT_MATCHES = 1000
_FEW_KEYS = 2000
_MOST_WORDS = 32
# Both give keys in descending order straight from an index, and stop at the limit.
_SQLITE = "SELECT rowid FROM mesh_message_words WHERE mesh_message_words MATCH %s AND rowid < %s {} ORDER BY rowid DESC"
_POSTGRESQL = (
    "SELECT id FROM mesh_message WHERE mesh_words(body) @@ plainto_tsquery('simple', %s) AND id < %s {} "
    "ORDER BY id DESC"
)


def newest_matches(query: str, most: int, before: int | None = None, among: QuerySet[Any] | None = None) -> list[int]:
    """The keys of the messages that hold every word of the query, newest first. Nothing in it is syntax."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", query))[:_MOST_WORDS]
    if not words:
        return []
    with contextlib.suppress(TransitError):  # with a full disk, all but the latest can still be found
        word_index.catch_up()
    if connection.vendor == "postgresql":
        statement, key, terms = _POSTGRESQL, "id", " ".join(words)
    else:
        # SQLite looks each key up in the index, which is quick for a few. With a + it walks the matches once instead.
        key = "rowid" if among is not None and len(among[:_FEW_KEYS]) < _FEW_KEYS else "+rowid"
        statement, terms = _SQLITE, " ".join(f'"{word}"' for word in words)
    keys, values = ("", ()) if among is None else among.query.sql_with_params()
    statement = statement.format(keys and f"AND {key} IN ({keys})")
    with connection.cursor() as cursor:
        cursor.execute(f"{statement} LIMIT %s", [terms, before or 2**62, *values, most])
        return [found for (found,) in cursor.fetchall()]


def search_messages(
    agent: Agent, query: str, room: str | None = None, limit: int = limits.PAGE_ENTRIES
) -> dict[str, Any]:
    """The newest matches of all usually fill the page. Only if they do not is the agent's whole history gathered."""
    # A deleted room's posts can still be found, and a guest is not told which rooms there are.
    if room and not agent.is_guest and not Room.objects.filter(name=room).exists():
        raise unknown_room(room)
    selves = selves_of(agent)
    in_room = Q(to_address=f"#{room}") if room else Q()
    recent = newest_matches(query, RECENT_MATCHES)
    own = Exists(Delivery.objects.filter(message=OuterRef("pk"), agent__in=selves)) | Q(sender__in=selves)
    found = list(Message.objects.filter(own, in_room, pk__in=recent).order_by("-pk")[: limit + 1])
    if len(found) <= limit and len(recent) == RECENT_MATCHES:
        earlier = newest_matches(query, limit + 1 - len(found), recent[-1], among=_history(selves, room))
        found += Message.objects.filter(pk__in=earlier).order_by("-pk")
    entries, more = page_of(entries_for(agent.pk, found), limit)
    return {"entries": entries, "more": more}


def _history(selves: list[int], room: str | None) -> QuerySet[Any]:
    """The keys of what these agents received or sent. Every send has an idempotency key, and is indexed by it."""
    received = Delivery.objects.filter(agent__in=selves)
    keyed = Message.objects.filter(sender__in=selves, key__isnull=False)
    if room:
        received, keyed = received.filter(message__to_address=f"#{room}"), keyed.filter(to_address=f"#{room}")
    return received.values("message").union(keyed.values("pk"), all=True)
