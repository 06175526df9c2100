"""Set-based reads and writes of model rows, for the send and acknowledge paths.

This is the ledger's only raw SQL apart from full-text search. On those paths the ORM spends several times longer
building a statement than the database spends running it, so these few shapes are built from the models' metadata.
"""

import functools
from collections import namedtuple
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models.base import ModelState

M = TypeVar("M", bound=models.Model)
Filter = Collection[Any] | None  # the values that a column may have; None for IS NULL

_ROWS_PER_STATEMENT = 500


def new(model: type[M], **values: Any) -> M:
    """Like `model(**values)`, without the signals and descriptors that make up most of its cost."""
    constants, computed = _defaults(model)
    instance = _instance(model, constants, stored=False)
    instance.__dict__.update({name: default() for name, default in computed if name not in values})
    for name, value in values.items():
        if isinstance(value, models.Model):
            instance._state.fields_cache[name] = value
            name, value = f"{name}_id", value.pk
        instance.__dict__[name] = value
    return instance


def fetch(model: type[M], **filters: Filter) -> list[M]:
    """Like `filter(column__in=values, ...)`."""
    names = _attnames(model)
    return [_instance(model, zip(names, row, strict=True), stored=True) for row in _select(model, names, filters)]


def peek(model: type[models.Model], names: tuple[str, ...], **filters: Filter) -> list[Any]:
    """Like `filter(column__in=values, ...).values_list(*names, named=True)`."""
    return list(map(_row_type(names)._make, _select(model, names, filters)))


def insert(instances: Sequence[M]) -> None:
    """Like `bulk_create`: the instances get their primary keys."""
    if not instances:
        return
    meta = instances[0]._meta
    names = tuple(field.attname for field in meta.concrete_fields if field is not meta.auto_field)
    row = f"({_marks(names)})"
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        for chunk in _chunks(instances):
            cursor.execute(
                f'INSERT INTO "{meta.db_table}" ({_quoted(names)}) VALUES {",".join([row] * len(chunk))} '
                f'RETURNING "{meta.pk.attname}"',
                [value for values in _values(chunk, names) for value in values],
            )
            for instance, (key,) in zip(chunk, cursor.fetchall(), strict=True):
                instance.pk, instance._state.adding, instance._state.db = key, False, DEFAULT_DB_ALIAS


def update(instances: Collection[M], *names: str) -> None:
    """Like `bulk_update`."""
    if not instances:
        return
    meta = next(iter(instances))._meta
    assignments = ",".join(f'"{name}"=%s' for name in names)
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.executemany(
            f'UPDATE "{meta.db_table}" SET {assignments} WHERE "{meta.pk.attname}"=%s',
            list(_values(instances, (*names, meta.pk.attname))),
        )


def _instance(model: type[M], values: Any, stored: bool) -> M:
    instance = model.__new__(model)
    instance.__dict__.update(values)
    instance._state = ModelState()
    if stored:
        instance._state.adding, instance._state.db = False, DEFAULT_DB_ALIAS
    return instance


def _select(model: type[models.Model], names: tuple[str, ...], filters: dict[str, Filter]) -> list[Any]:
    lists = [values for values in filters.values() if values is not None]
    if not all(lists):
        return []
    conditions = " AND ".join(
        f'"{name}" IS NULL' if values is None else f'"{name}" IN ({_marks(values)})' for name, values in filters.items()
    )
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(
            f'SELECT {_quoted(names)} FROM "{model._meta.db_table}" WHERE {conditions}',
            [value for values in lists for value in values],
        )
        found = [list(row) for row in cursor.fetchall()]
        for index, column, convert in _converters(model, names):
            for row in found:
                if row[index] is not None:
                    row[index] = convert(row[index], column, cursor.db)
    return found


def _values(instances: Collection[M], names: tuple[str, ...]) -> Iterator[list[Any]]:
    connection = connections[DEFAULT_DB_ALIAS]
    adapted = _adapted(type(next(iter(instances))), names)
    adapt_moment = functools.cache(connection.ops.adapt_datetimefield_value)  # a batch has few distinct ones
    for instance in instances:
        values = list(map(instance.__dict__.__getitem__, names))
        for index, field in adapted:
            if isinstance(value := values[index], datetime):
                values[index] = adapt_moment(value)
            elif value is not None:
                values[index] = field.get_db_prep_save(value, connection)
        yield values


def _field(model: type[models.Model], name: str) -> Any:
    return model._meta.get_field(name)


@functools.cache
def _converters(model: type[models.Model], names: tuple[str, ...]) -> list[tuple[int, Any, Callable[..., Any]]]:
    connection = connections[DEFAULT_DB_ALIAS]
    columns = [_field(model, name).get_col(model._meta.db_table) for name in names]
    return [
        (index, column, convert)
        for index, column in enumerate(columns)
        for convert in connection.ops.get_db_converters(column) + column.get_db_converters(connection)
    ]


@functools.cache
def _adapted(model: type[models.Model], names: tuple[str, ...]) -> list[tuple[int, Any]]:
    """The fields whose Python values the database driver cannot take as they are."""
    fields = enumerate(_field(model, name) for name in names)
    return [(index, field) for index, field in fields if isinstance(field, models.DateTimeField | models.JSONField)]


@functools.cache
def _defaults(model: type[models.Model]) -> tuple[dict[str, Any], list[tuple[str, Callable[[], Any]]]]:
    fields = model._meta.concrete_fields
    computed = [(field.attname, field.default) for field in fields if field.has_default() and callable(field.default)]
    return {field.attname: field.get_default() for field in fields}, computed


@functools.cache
def _attnames(model: type[models.Model]) -> tuple[str, ...]:
    return tuple(field.attname for field in model._meta.concrete_fields)


@functools.cache
def _row_type(names: tuple[str, ...]) -> Any:
    return namedtuple("Row", names)


@functools.cache
def _quoted(names: tuple[str, ...]) -> str:
    return ",".join(f'"{name}"' for name in names)


def _marks(values: Collection[Any]) -> str:
    return ",".join(["%s"] * len(values))


def _chunks(instances: Sequence[M]) -> Iterator[Sequence[M]]:
    for start in range(0, len(instances), _ROWS_PER_STATEMENT):
        yield instances[start : start + _ROWS_PER_STATEMENT]
