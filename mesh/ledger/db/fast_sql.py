"""Set-based reads and writes of model rows, for the send and acknowledge paths.

This is the ledger's only raw SQL apart from full-text search and upkeep. On those paths the ORM spends several times
longer on a statement than the database does, so these few shapes are built from the models' metadata, and run on the
driver's own cursor.
"""

import functools
import operator
import threading
from collections import namedtuple
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models.base import ModelState

M = TypeVar("M", bound=models.Model)
Filter = Collection[Any] | None  # the values that a column may have; None for IS NULL

_ROWS_PER_STATEMENT = 500
_CLOSE_INJECTED = """
UPDATE mesh_delivery SET state = 'injected', open = false, reason = '', injections = 1, due_at = NULL,
    injected_at = coalesce(injected_at, {0}), closed_at = {0}
WHERE agent_id = {0} AND message_id = (SELECT id FROM mesh_message WHERE uid = {0} AND kind IN ('dm', 'room'))
    AND state = 'queued' AND injections = 0"""


class Revision(NamedTuple):
    """A SQLite ledger as one connection sees it. Two are equal only if nobody has written in between."""

    connection: Any
    by_others: int
    by_itself: int

    def after_own_writes(self) -> "Revision":
        return Revision(self.connection, self.by_others, self.connection.total_changes)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.database: Any = connections[DEFAULT_DB_ALIAS]  # Django's own look-up costs as much as a query
        self.is_sqlite = self.database.vendor == "sqlite"
        self.mark = "?" if self.is_sqlite else "%s"


_thread = _Thread()


def new(model: type[M], **values: Any) -> M:
    """Like `model(**values)`, without the signals and descriptors that make up most of its cost."""
    constants, computed, relations = _blueprint(model)
    instance = model.__new__(model)
    fields = instance.__dict__ = constants | values
    state = instance._state = ModelState()
    state.fields_cache = {}
    for name, default in computed:
        if name not in values:
            fields[name] = default()
    for name in relations.keys() & values.keys():
        related = state.fields_cache[name] = fields.pop(name)
        fields[relations[name]] = related and related.pk
    return instance


def fetch(model: type[M], **filters: Filter) -> list[M]:
    """Like `filter(column__in=values, ...)`."""
    names, instances = _attnames(model), []
    for row in _select(model, names, filters):
        instances.append(instance := model.__new__(model))
        instance.__dict__ = dict(zip(names, row, strict=True), _state=_stored(ModelState()))
    return instances


def values_list(model: type[models.Model], names: tuple[str, ...], **filters: Filter) -> list[Any]:
    """Like `filter(column__in=values, ...).values_list(*names, named=True)`."""
    return list(map(_row_type(names)._make, _select(model, names, filters)))


def insert(instances: Sequence[M]) -> None:
    """Like `bulk_create`: the instances get their primary keys."""
    for start in range(0, len(instances), _ROWS_PER_STATEMENT):
        chunk = instances[start : start + _ROWS_PER_STATEMENT]
        meta = chunk[0]._meta
        names, statement, row = _insertion(type(chunk[0]))
        statement += ",".join([row] * len(chunk))
        values = [value for each in _values(chunk, names) for value in each]
        keys: Sequence[Any]
        if not meta.auto_field:
            _execute(statement, values)
            keys = [instance.pk for instance in chunk]
        elif _thread.is_sqlite:  # which numbers the rows of one statement consecutively
            last = _execute(statement, values).lastrowid
            keys = range(last - len(chunk) + 1, last + 1)
        else:
            keys = [key for (key,) in _execute(f'{statement} RETURNING "{meta.pk.attname}"', values)]
        for instance, key in zip(chunk, keys, strict=True):
            instance.__dict__[meta.pk.attname] = key
            _stored(instance._state)


def update(instances: Collection[M], *names: str) -> None:
    """Like `bulk_update`."""
    if instances:
        names, statement = _updating(type(next(iter(instances))), names)
        _execute(statement, _values(instances, names), many=True)


def close_injected(entries: Collection[tuple[int, str]], now: datetime) -> int:
    """Closes the direct messages and posts, given as agent and id, that are still queued. Says how many those were."""
    moment = _thread.database.ops.adapt_datetimefield_value(now)
    values = [(moment, moment, *entry) for entry in entries]
    return _execute(_CLOSE_INJECTED.format(_thread.mark), values, many=True).rowcount


def revision() -> Revision | None:
    """None on PostgreSQL."""
    if not _thread.is_sqlite:
        return None
    [(by_others,)] = _execute("PRAGMA data_version", ())
    return Revision(_thread.database.connection, by_others, _thread.database.connection.total_changes)


def _execute(statement: str, values: Sequence[Any], many: bool = False) -> Any:
    database = _thread.database
    if database.connection is None:
        database.ensure_connection()
    with database.wrap_database_errors:
        cursor = database.connection.cursor()
        (cursor.executemany if many else cursor.execute)(statement, values)
        return cursor


def _select(model: type[models.Model], names: tuple[str, ...], filters: dict[str, Filter]) -> list[Any]:
    conditions: list[str] = []
    wanted: list[Any] = []
    for name, values in filters.items():
        if values is None:
            conditions.append(f'"{name}" IS NULL')
        elif not values:
            return []
        else:
            conditions.append(f'"{name}" IN ({_marks(len(values))})')
            wanted += values
    statement, converters = _selection(model, names)
    cursor = _execute(statement + " AND ".join(conditions), wanted)
    with _thread.database.wrap_database_errors:
        found = cursor.fetchall()
    if converters:
        found = list(map(list, found))
    for row in found:
        for index, column, convert in converters:
            if row[index] is not None:
                row[index] = convert(row[index], column, _thread.database)
    return found


def _values(instances: Collection[M], names: tuple[str, ...]) -> list[list[Any]]:
    database = _thread.database
    read, moments, documents = _reader(type(next(iter(instances))), names)
    found = [list(read(instance.__dict__)) for instance in instances]
    moment = adapted = None  # most of a batch's moments are one and the same
    for index in moments:
        for row in found:
            if row[index] is not None:
                if row[index] is not moment:
                    moment, adapted = row[index], database.ops.adapt_datetimefield_value(row[index])
                row[index] = adapted
    for index, field in documents:
        for row in found:
            if row[index] is not None:
                row[index] = field.get_db_prep_save(row[index], database)
    return found


def _stored(state: ModelState) -> ModelState:
    state.adding, state.db = False, DEFAULT_DB_ALIAS
    return state


def _marks(count: int) -> str:
    return ",".join([_thread.mark] * count)


def _quoted(names: Sequence[str]) -> str:
    return ",".join(f'"{name}"' for name in names)


def _field(model: type[models.Model], name: str) -> Any:
    return model._meta.get_field(name)


@functools.cache
def _selection(model: type[models.Model], names: tuple[str, ...]) -> tuple[str, list[tuple[int, Any, Any]]]:
    database, table = _thread.database, model._meta.db_table
    converters = [
        (index, column, convert)
        for index, column in enumerate(_field(model, name).get_col(table) for name in names)
        for convert in database.ops.get_db_converters(column) + column.get_db_converters(database)
    ]
    return f'SELECT {_quoted(names)} FROM "{table}" WHERE ', converters


@functools.cache
def _insertion(model: type[models.Model]) -> tuple[tuple[str, ...], str, str]:
    names = tuple(field.attname for field in model._meta.concrete_fields if field is not model._meta.auto_field)
    return names, f'INSERT INTO "{model._meta.db_table}" ({_quoted(names)}) VALUES ', f"({_marks(len(names))})"


@functools.cache
def _updating(model: type[models.Model], names: tuple[str, ...]) -> tuple[tuple[str, ...], str]:
    key, assignments = model._meta.pk.attname, ",".join(f'"{name}"={_thread.mark}' for name in names)
    return (*names, key), f'UPDATE "{model._meta.db_table}" SET {assignments} WHERE "{key}"={_thread.mark}'


@functools.cache
def _reader(model: type[models.Model], names: tuple[str, ...]) -> tuple[Any, list[int], list[tuple[int, Any]]]:
    """What reads these columns from an instance, and which of them the driver cannot take as they are."""
    fields = list(enumerate(_field(model, name) for name in names))
    moments = [index for index, field in fields if isinstance(field, models.DateTimeField)]
    return operator.itemgetter(*names), moments, [each for each in fields if isinstance(each[1], models.JSONField)]


@functools.cache
def _blueprint(model: type[models.Model]) -> tuple[dict[str, Any], list[tuple[str, Callable[[], Any]]], dict[str, str]]:
    fields = model._meta.concrete_fields
    computed = [(field.attname, field.default) for field in fields if field.has_default() and callable(field.default)]
    relations = {field.name: field.attname for field in fields if field.is_relation}
    return {field.attname: field.get_default() for field in fields}, computed, relations


@functools.cache
def _attnames(model: type[models.Model]) -> tuple[str, ...]:
    return tuple(field.attname for field in model._meta.concrete_fields)


@functools.cache
def _row_type(names: tuple[str, ...]) -> Any:
    return namedtuple("Row", names)
