"""Spares the hub's writer from reading the same agents, rooms, chats and blocks for every batch.

The memory holds one instance of each row, so what a batch changes and saves stays true. It is dropped as soon as
anything else has written, and after any failure. On PostgreSQL, which cannot tell that cheaply, it lasts one batch.
"""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any

from django.db import connection, models

from mesh.ledger.db import fast_sql
from mesh.ledger.db.fast_sql import M

_MOST_ANSWERS = 5000


class _Memory(threading.local):
    def __init__(self) -> None:
        self.in_use = False
        self.revision: object = None
        self.forget()

    def forget(self) -> None:
        self.instances: dict[tuple[type[models.Model], Any], Any] = {}
        self.answers: dict[tuple[type[models.Model], str], dict[Any, list[Any]]] = defaultdict(dict)


_memory = _Memory()


def fetch(model: type[M], column: str, values: Collection[Any], **filters: None) -> list[M]:
    """Like `rows.fetch`. A column is always asked for with the same further filters."""
    if not _memory.in_use:
        return fast_sql.fetch(model, **{column: values}, **filters)
    answers = _memory.answers[model, column]
    if missing := [value for value in values if value not in answers]:
        answers.update({value: [] for value in missing})
        for found in fast_sql.fetch(model, **{column: missing}, **filters):
            answers[getattr(found, column)].append(_memory.instances.setdefault((model, found.pk), found))
    return [instance for value in values for instance in answers[value]]


def insert(instances: list[M]) -> None:
    """Like `rows.insert`, for a model that is recalled."""
    if instances:
        fast_sql.insert(instances)
        _memory.answers.clear()


@contextlib.contextmanager
def in_use() -> Iterator[None]:
    """Enter it first thing in a transaction, when nobody else can write. Only `rows` may write meanwhile unnoticed."""
    kept, _memory.revision, revision = _memory.revision, None, fast_sql.revision()
    if not revision or revision != kept or sum(map(len, _memory.answers.values())) > _MOST_ANSWERS:
        _memory.forget()
    _memory.in_use = True
    try:
        with connection.execute_wrapper(_forget_on_writes):
            yield
    finally:
        _memory.in_use = False
    connection.on_commit(lambda: _keep(revision))


def _keep(before: fast_sql.Revision | None) -> None:
    _memory.revision = before and before.after_own_writes()


def _forget_on_writes(execute: Callable[..., Any], statement: str, *more: Any) -> Any:
    if not statement.startswith("SELECT"):
        _memory.forget()
    return execute(statement, *more)
