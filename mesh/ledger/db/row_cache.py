"""Spares the hub's writer from reading the same agents, rooms, chats and blocks for every batch.

The cache holds one instance of each row, so what a batch changes and saves stays true. It is dropped as soon as
anything else has written, and after any failure.
"""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any

from django.db import models

from mesh.ledger.db import fast_sql
from mesh.ledger.db.fast_sql import Filter, M

_MOST_ANSWERS = 5000


class _Cache(threading.local):
    def __init__(self) -> None:
        self.in_use = False
        self.revision: fast_sql.Revision | None = None
        self.clear()

    def clear(self) -> None:
        self.instances: dict[tuple[type[models.Model], Any], Any] = {}
        # A query is a model, a column and further filters. Each has the rows found for each value of the column.
        self.answers: dict[tuple[object, ...], dict[Any, list[Any]]] = defaultdict(dict)


_cache = _Cache()


def fetch(model: type[M], column: str, values: Collection[Any], **filters: Filter) -> list[M]:
    """Gives the rows whose column has one of these values, as `fast_sql.fetch` does, reading only what is new.

    A batch must not change a field that a query here filters by, since the cached answer would not follow it.
    """
    if not values:
        return []
    if not _cache.in_use:
        return fast_sql.fetch(model, **{column: values}, **filters)
    further = [(name, None if allowed is None else frozenset(allowed)) for name, allowed in filters.items()]
    answers = _cache.answers[model, column, frozenset(further)]
    if missing := [value for value in values if value not in answers]:
        rows = fast_sql.fetch(model, **{column: missing}, **filters)
        answers.update({value: [] for value in missing})
        for row in rows:
            answers[getattr(row, column)].append(_cache.instances.setdefault((model, row.pk), row))
    return [instance for value in values for instance in answers[value]]


def insert(instances: list[M]) -> None:
    """Inserts rows of a model that is cached, and drops the answers that they may belong to."""
    if instances:
        fast_sql.insert(instances)
        _cache.answers.clear()


@contextlib.contextmanager
def in_use() -> Iterator[None]:
    """Turns the cache on. Enter it first thing in a transaction, when nobody else can write.

    A write through the ORM meanwhile clears the cache. One through `fast_sql` must save the cached instance itself.
    """
    database = fast_sql.database()
    revision = fast_sql.revision()
    if not revision or revision != _cache.revision or sum(map(len, _cache.answers.values())) > _MOST_ANSWERS:
        _cache.clear()
    _cache.revision = None  # Only a commit makes the cache valid again.
    _cache.in_use = True
    try:
        with database.execute_wrapper(_clear_on_writes):
            yield
    finally:
        _cache.in_use = False
    if revision:
        database.on_commit(lambda: _keep(revision))


def _keep(before: fast_sql.Revision) -> None:
    _cache.revision = before.after_own_writes()


def _clear_on_writes(execute: Callable[..., Any], statement: str, *more: Any) -> Any:
    if not statement.startswith("SELECT"):
        _cache.clear()
    return execute(statement, *more)
