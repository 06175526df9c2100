"""The full-text indexes of messages and of agents' posts to chat services.

They trail what is said, so that no send waits for them, and every search first lets them catch up. Migration 0016
describes their tables.
"""

import contextlib
import logging
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Max, Q, QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.functions import Length

from mesh.ledger.db.search_terms import terms_of_text
from mesh.ledger.db.transactions import atomic, in_batches
from mesh.models import Message, OutboundPost
from mesh.protocol.adapters.connectors import AGENTS_POSTS
from mesh.protocol.errors import TransitError

logger = logging.getLogger(__name__)

_PAGES_PER_STEP = 64
_FEW_ROWS = 2000
_indexing = threading.Lock()


class Step(NamedTuple):
    """The most that one transaction indexes."""

    rows: int
    characters: int


SMALL_STEP = Step(250, 50_000)
_LARGE_STEP = Step(10_000, 2_000_000)


class Index:
    """Holds the terms of one column. Rows commit in the order of their pks, so one pk says how far it has got."""

    def __init__(self, table: str, model: type[Message | OutboundPost], column: str, indexed: Q) -> None:
        self._table = table
        self._rows = model._default_manager
        self._column = column
        self._indexed = indexed & Q(**{f"{column}__isnull": False})

    def matching(self, terms: list[str]) -> RawSQL:
        """Gives a subquery for the pks of the rows that have all these terms."""
        return RawSQL(*self._select(terms))

    def find(
        self, terms: list[str], most: int, after: int, before: int, among: QuerySet[Any] | None, newest_first: bool
    ) -> list[int]:
        """Gives the first such pks between two others. They come in order from the index, which stops at the limit."""
        statement, values = self._select(terms)
        statement += " AND rowid > %s AND rowid < %s"
        values += [after, before]
        if among is not None:
            # SQLite looks each pk up in the index, which is quick for a few. With a + it walks the matches once.
            are_many = connection.vendor == "sqlite" and len(among[:_FEW_ROWS]) == _FEW_ROWS
            subquery, more_values = among.query.sql_with_params()
            statement += f" AND {'+rowid' if are_many else 'rowid'} IN ({subquery})"
            values += more_values
        with connection.cursor() as cursor:
            cursor.execute(f"{statement} ORDER BY rowid {'DESC' if newest_first else 'ASC'} LIMIT %s", [*values, most])
            return [pk for (pk,) in cursor.fetchall()]

    def forget(self, pks: Iterable[int]) -> None:
        """Takes out rows whose text is being erased."""
        with connection.cursor() as cursor:
            cursor.executemany(f"DELETE FROM {self._table} WHERE rowid = %s", [[pk] for pk in pks])

    def newest(self) -> int:
        return self._rows.aggregate(pk=Max("pk", default=0))["pk"]

    def up_to(self) -> int:
        with connection.cursor() as cursor:
            cursor.execute("SELECT up_to FROM mesh_indexed WHERE name = %s", [self._table])
            return cursor.fetchone()[0]

    def catch_up(self) -> None:
        """Adds the rows that there are now. With nothing to add, it takes no lock."""
        newest = self.newest()
        if self.up_to() < newest:
            # A second thread would take the write lock in the pauses that the first leaves for sends.
            with _indexing:
                in_batches(lambda: self.up_to() < newest and self.extend(SMALL_STEP) < newest)

    @atomic
    def extend(self, step: Step) -> int:
        """Indexes one step's worth of rows, and gives the pk up to which it has got."""
        first = last = self.up_to()
        waiting = self._rows.filter(pk__gt=first).order_by("pk")
        characters = 0
        for pk, length in waiting.values_list("pk", Length(self._column))[: step.rows]:
            last = pk
            characters += length or 0
            if characters >= step.characters:
                break
        texts = waiting.filter(self._indexed, pk__lte=last).values_list("pk", self._column)
        rows = [(pk, " ".join(terms_of_text(text))) for pk, text in texts]
        terms = "%s" if connection.vendor == "sqlite" else "string_to_array(%s, ' ')"
        with connection.cursor() as cursor:
            cursor.executemany(f"INSERT INTO {self._table} (rowid, terms) VALUES (%s, {terms})", rows)
            cursor.execute("UPDATE mesh_indexed SET up_to = %s WHERE name = %s", [last, self._table])
        return last

    def rewrite(self) -> None:
        """Rewrites the index on SQLite, where it otherwise keeps the words of erased texts."""
        self._merge(-_PAGES_PER_STEP)  # A negative number begins a rewrite of the whole.
        in_batches(lambda: self._merge(_PAGES_PER_STEP))

    @atomic
    def _merge(self, pages: int) -> bool:
        """Merges some pages, and says whether there were any. FTS5 shows that by making at least two changes."""
        before = connection.connection.total_changes
        with connection.cursor() as cursor:
            cursor.execute(f"INSERT INTO {self._table} ({self._table}, rank) VALUES ('merge', %s)", [pages])
        return connection.connection.total_changes - before >= 2

    def _select(self, terms: list[str]) -> tuple[str, list[Any]]:
        if connection.vendor == "sqlite":
            quoted = " ".join(f'"{term}"' for term in terms)
            return f"SELECT rowid FROM {self._table} WHERE {self._table} MATCH %s", [quoted]
        return f"SELECT rowid FROM {self._table} WHERE terms @> %s::text[]", [terms]


MESSAGES = Index("mesh_message_terms", Message, "body", Q())
POSTS = Index("mesh_post_terms", OutboundPost, "text", Q(kind__in=AGENTS_POSTS))
INDEXES = (MESSAGES, POSTS)


def catch_up() -> None:
    """Brings both up to date. With a full disk it gives up, and all but the latest can still be found."""
    with contextlib.suppress(TransitError):
        for index in INDEXES:
            index.catch_up()


def build() -> None:
    """Brings both up to date at full speed, before the hub serves. If it is cut short, the next start goes on."""
    with contextlib.suppress(TransitError):
        for index in INDEXES:
            newest = index.newest()
            done = index.up_to()
            if newest - done > _LARGE_STEP.rows:
                logger.info("Adding %s messages to the search index", f"{newest - done:,}")
            while done < newest:
                done = index.extend(_LARGE_STEP)
