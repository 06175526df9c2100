"""Searches messages by their words, and keeps SQLite's full-text index up to date.

PostgreSQL keeps its own index current. SQLite's FTS5 index trails the messages, so that no send waits for its merges,
and every search first lets it catch up. The migration that makes the index describes its tables.
"""

import contextlib
import re
import threading
import unicodedata
from typing import Any

from django.db import connection
from django.db.models import Exists, Max, OuterRef, Q, QuerySet

from mesh.ledger.agents.callers import tool_handler
from mesh.ledger.agents.lookup import own_pks, unknown_room
from mesh.ledger.agents.visibility import Right, may
from mesh.ledger.db.transactions import atomic, in_batches
from mesh.ledger.delivery.rendering import entries_for, page_of
from mesh.models import Agent, Delivery, Message, Room
from mesh.protocol import limits
from mesh.protocol.errors import TransitError

RECENT_MATCHES = 1000
_FEW_MESSAGES = 2000
_MOST_WORDS = 32
# Both give pks in order straight from an index, and stop at the limit.
_SQLITE = (
    "SELECT rowid FROM mesh_message_words WHERE mesh_message_words MATCH %s AND rowid > %s AND rowid < %s {} "
    "ORDER BY rowid"
)
_POSTGRESQL = (
    "SELECT id FROM mesh_message WHERE mesh_words(body) @@ plainto_tsquery('simple', %s) AND id > %s AND id < %s {} "
    "ORDER BY id"
)

_MESSAGES_PER_STEP = 500
_CHARACTERS_PER_STEP = 100_000
_PAGES_PER_STEP = 64
_UNINDEXED = "FROM mesh_message WHERE id > (SELECT up_to FROM mesh_message_indexed)"
_indexing = threading.Lock()


def words_of(query: str) -> list[str]:
    """Nothing in a query is syntax."""
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFC", query))[:_MOST_WORDS]


def newest_matches(query: str, most: int, before: int | None = None, among: QuerySet[Any] | None = None) -> list[int]:
    return matches(query, most, 0, before or 2**62, among, newest_first=True)


def matches(
    query: str, most: int, after: int, before: int, among: QuerySet[Any] | None, newest_first: bool
) -> list[int]:
    """Gives the pks, between two others, of the messages that hold every word of the query."""
    words = words_of(query)
    if not words:
        return []
    with contextlib.suppress(TransitError):  # With a full disk, all but the latest can still be found.
        update_index()
    if connection.vendor == "postgresql":
        statement = _POSTGRESQL
        pk_column = "id"
        terms = " ".join(words)
    else:
        statement = _SQLITE
        # SQLite looks each pk up in the index, which is quick for a few. With a + it walks the matches once instead.
        pk_column = "rowid" if among is not None and len(among[:_FEW_MESSAGES]) < _FEW_MESSAGES else "+rowid"
        terms = " ".join(f'"{word}"' for word in words)
    subquery, values = ("", ()) if among is None else among.query.sql_with_params()
    statement = statement.format(f"AND {pk_column} IN ({subquery})" if subquery else "")
    with connection.cursor() as cursor:
        cursor.execute(
            f"{statement} {'DESC' if newest_first else 'ASC'} LIMIT %s", [terms, after, before, *values, most]
        )
        return [found for (found,) in cursor.fetchall()]


@tool_handler
def search_messages(
    agent: Agent, query: str, room: str | None = None, limit: int = limits.PAGE_ENTRIES
) -> dict[str, Any]:
    """Searches what the agent sent or received. It gathers that history only if the newest matches fill no page."""
    # A deleted room counts, since its posts can still be found.
    if room and may(agent, Right.SEE_ROOMS) and not Room.objects.filter(name=room).exists():
        raise unknown_room(room)
    agent_pks = own_pks(agent)
    in_room = Q(to_address=f"#{room}") if room else Q()
    recent = newest_matches(query, RECENT_MATCHES)
    own = Exists(Delivery.objects.filter(message=OuterRef("pk"), agent__in=agent_pks)) | Q(sender__in=agent_pks)
    found = list(Message.objects.filter(own, in_room, pk__in=recent).order_by("-pk")[: limit + 1])
    if len(found) <= limit and len(recent) == RECENT_MATCHES:
        earlier = newest_matches(query, limit + 1 - len(found), recent[-1], among=_history(agent_pks, room))
        found += Message.objects.filter(pk__in=earlier).order_by("-pk")
    entries, more = page_of(entries_for(agent.pk, found), limit)
    return {"entries": entries, "more": more}


def _history(agent_pks: list[int], room: str | None) -> QuerySet[Any]:
    """Gives the pks of what these agents received or sent. Sends are found by the index of idempotency keys."""
    received = Delivery.objects.filter(agent__in=agent_pks)
    keyed = Message.objects.filter(sender__in=agent_pks, key__isnull=False)
    if room:
        received = received.filter(message__to_address=f"#{room}")
        keyed = keyed.filter(to_address=f"#{room}")
    return received.values("message").union(keyed.values("pk"), all=True)


def update_index() -> None:
    """Adds the messages that there are now to the index. With nothing to add, it takes no lock."""
    if connection.vendor != "sqlite":
        return
    newest = Message.objects.aggregate(pk=Max("pk", default=0))["pk"]
    if _is_indexed(newest):
        return
    # A second thread would take the write lock in the pauses that the first leaves for sends.
    with _indexing:
        in_batches(lambda: not _is_indexed(newest) and index_some())


def _is_indexed(pk: int) -> bool:
    with connection.cursor() as cursor:
        return not cursor.execute(f"SELECT 1 {_UNINDEXED} AND id <= %s LIMIT 1", [pk]).fetchone()


def rewrite_index() -> None:
    """Rewrites SQLite's index, which until then keeps the words of erased bodies."""
    _merge_index(-_PAGES_PER_STEP)  # A negative number begins a rewrite of the whole.
    in_batches(lambda: _merge_index(_PAGES_PER_STEP))


@atomic
def index_some() -> bool:
    """Indexes one step's worth of messages, and says whether there may be more."""
    last = None
    characters = 0
    is_full = False
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT id, ifnull(length(body), 0) {_UNINDEXED} ORDER BY id")
        for count, (pk, length) in enumerate(iter(cursor.fetchone, None), start=1):
            last = pk
            characters += length
            if is_full := count == _MESSAGES_PER_STEP or characters >= _CHARACTERS_PER_STEP:
                break
        if last:
            bodies = f"SELECT id, body {_UNINDEXED} AND id <= %s AND body IS NOT NULL"
            cursor.execute(f"INSERT INTO mesh_message_words(rowid, body) {bodies}", [last])
            cursor.execute("UPDATE mesh_message_indexed SET up_to = %s", [last])
    return is_full


@atomic
def _merge_index(pages: int) -> bool:
    """Merges some pages, and says whether there were any. FTS5 shows that by making at least two changes."""
    before = connection.connection.total_changes
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO mesh_message_words(mesh_message_words, rank) VALUES ('merge', %s)", [pages])
    return connection.connection.total_changes - before >= 2
