"""Full-text search, on SQLite's FTS5 or PostgreSQL's own. The migration that makes the index explains it."""

import contextlib
import re
import unicodedata
from typing import Any

from django.db import connection
from django.db.models import Exists, OuterRef, Q, QuerySet

from mesh.ledger.agents.callers import tool_handler
from mesh.ledger.agents.lookup import selves_of, unknown_room
from mesh.ledger.db.transactions import atomic, in_batches
from mesh.ledger.delivery.rendering import entries_for, page_of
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
        catch_up()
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


@tool_handler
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


_MESSAGES_PER_STEP, _CHARACTERS_PER_STEP = 500, 100_000
_PAGES_PER_STEP = 64
_UNINDEXED = "FROM mesh_message WHERE id > (SELECT up_to FROM mesh_message_indexed)"


def catch_up() -> None:
    """With nothing to add, it takes no lock."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            is_behind = cursor.execute(f"SELECT 1 {_UNINDEXED} LIMIT 1").fetchone()
        if is_behind:
            in_batches(index_some)


def rewrite() -> None:
    """Until then, the index keeps the words of erased bodies."""
    _merge(-_PAGES_PER_STEP)  # a negative number begins a rewrite of the whole
    in_batches(lambda: _merge(_PAGES_PER_STEP))


@atomic
def index_some() -> bool:
    last, characters, is_full = None, 0, False
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT id, ifnull(length(body), 0) {_UNINDEXED} ORDER BY id")
        for count, (key, length) in enumerate(iter(cursor.fetchone, None), start=1):
            last, characters = key, characters + length
            if is_full := count == _MESSAGES_PER_STEP or characters >= _CHARACTERS_PER_STEP:
                break
        if last:
            bodies = f"SELECT id, body {_UNINDEXED} AND id <= %s AND body IS NOT NULL"
            cursor.execute(f"INSERT INTO mesh_message_words(rowid, body) {bodies}", [last])
            cursor.execute("UPDATE mesh_message_indexed SET up_to = %s", [last])
    return is_full


@atomic
def _merge(pages: int) -> bool:
    """Whether there was work to do, which FTS5 shows by making at least two changes."""
    before = connection.connection.total_changes
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO mesh_message_words(mesh_message_words, rank) VALUES ('merge', %s)", [pages])
    return connection.connection.total_changes - before >= 2
