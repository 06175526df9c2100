"""Upkeep of SQLite's full-text index, which trails the messages so that no send waits for it.

PostgreSQL keeps its own index current.
"""

from django.db import connection

from mesh.ledger.transactions import atomic, in_batches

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
