"""Reads and writes model rows in sets, on the driver's own cursor, for the paths that every message takes.

On those paths (sends, receipts, incoming events and rosters) the ORM spends several times longer on a statement than
the database does. Everything else uses QuerySets. The few shapes here are built from the models' metadata and know
no rule of the mesh. Since they skip the ORM's checks, they raise `Unsupported` for a field that they cannot handle.

SQLite takes each value as a parameter. PostgreSQL takes all rows as one JSON document, because its driver spends more
on quoting the values one by one than the whole batch takes on SQLite.
"""

import functools
import operator
import threading
from collections import namedtuple
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

import msgspec
from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models.base import ModelState

M = TypeVar("M", bound=models.Model)
Model = type[models.Model]
Filter = Collection[Any] | None  # These are the values that a column may have. None stands for IS NULL.
_Converters = list[tuple[int, Any, Callable[..., Any]]]

_ROWS_PER_STATEMENT = 500
# The driver takes the values of these types as they are. A subclass may convert its values, so it does not count.
_PLAIN_TYPES = (
    models.AutoField,
    models.BigAutoField,
    models.BigIntegerField,
    models.BooleanField,
    models.CharField,
    models.FloatField,
    models.IntegerField,
    models.TextField,
)
_CONVERTED_TYPES = (models.DateTimeField, models.JSONField)


class Unsupported(TypeError):
    """The caller named a field that the model lacks, or one that this module cannot handle. Use a QuerySet."""


class Revision(NamedTuple):
    """The ledger as one connection sees it. Two are equal only if nobody has written in between."""

    connection: Any
    counter: int  # SQLite counts the commits of other connections. PostgreSQL numbers every transaction that writes.
    own_changes: int = 0

    def after_own_writes(self) -> "Revision":
        """Gives the revision that the next transaction finds, if nothing else writes before it."""
        if _thread.is_sqlite:
            return Revision(self.connection, self.counter, self.connection.total_changes)
        return Revision(self.connection, self.counter + 1)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.database: Any = connections[DEFAULT_DB_ALIAS]
        self.is_sqlite = self.database.vendor == "sqlite"
        self.mark = "?" if self.is_sqlite else "%s"


_thread = _Thread()


def database() -> Any:
    """Gives this thread's `django.db.connection`, without Django's look-up, which costs as much as a small query."""
    return _thread.database


def new(model: type[M], **values: Any) -> M:
    """Does what `model(**values)` does, without the signals and descriptors that make up most of its cost."""
    constants, computed, relations = _blueprint(model)
    instance = model.__new__(model)
    fields = instance.__dict__ = constants | values
    related = {}
    for name, default in computed:
        if name not in values:
            fields[name] = default()
    for name in relations.keys() & values.keys():
        other = related[name] = fields.pop(name)
        fields[relations[name]] = None if other is None else other.pk
    if len(fields) > len(constants):
        raise _unknown_field(model, min(fields.keys() - constants.keys()))
    instance._state = ModelState()
    instance._state.fields_cache = related
    return instance


def fetch(model: type[M], **filters: Filter) -> list[M]:
    """Does what `filter(column__in=values, ...)` does."""
    names = _column_names(model)
    return [_loaded(model, names, row) for row in _select(model, names, filters)]


def values_list(model: Model, names: tuple[str, ...], **filters: Filter) -> list[Any]:
    """Does what `filter(column__in=values, ...).values_list(*names, named=True)` does."""
    rows = _select(model, names, filters)
    return list(map(_row_type(names)._make, rows))


def values_of_pairs(
    model: Model, names: tuple[str, ...], by: tuple[str, str], pairs: Collection[tuple[Any, Any]]
) -> list[Any]:
    """Does what `values_list` does, for the rows whose two columns in `by` hold one of these pairs of values.

    With a list for each column, the database would try every combination, and PostgreSQL would rather read the table.
    """
    statement, converters = _selection_by_pairs(model, names, by)
    return list(map(_row_type(names)._make, _read_for_pairs(statement, pairs, converters)))


def fetch_pairs(
    model: type[M], by: tuple[str, str], pairs: Collection[tuple[Any, Any]], related: tuple[str, ...]
) -> dict[tuple[Any, Any], M]:
    """Finds the one row for each pair of values, in a single statement that looks each pair up in an index.

    `by` names a column of a related model and one of this model, as in `("message__uid", "agent_id")`. Each row comes
    with that related row, of which only the columns in `related` are loaded.
    """
    join = _joining(model, by, related)
    found = {}
    names = _column_names(model)
    for row in _read_for_pairs(join.statement, pairs, join.converters):
        instance = found[row[-2], row[-1]] = _loaded(model, names, row)
        instance._state.fields_cache = {join.relation: _loaded(join.model, join.names, row[len(names) :])}
    return found


def insert(instances: Sequence[M]) -> None:
    """Does what `bulk_create` does, and gives the instances their primary keys."""
    insert_some = _insert_on_sqlite if _thread.is_sqlite else _insert_on_postgresql
    for start in range(0, len(instances), _ROWS_PER_STATEMENT):
        chunk = instances[start : start + _ROWS_PER_STATEMENT]
        pk_name = chunk[0]._meta.pk.attname
        for instance, pk in zip(chunk, insert_some(chunk), strict=True):
            instance.__dict__[pk_name] = pk
            _mark_stored(instance._state)


def update(instances: Collection[M], *names: str) -> None:
    """Does what `bulk_update` does."""
    if not instances:
        return
    names, statement = _updating(type(next(iter(instances))), names)
    if _thread.is_sqlite:
        _execute(statement, _values(instances, names), many=True)
    else:
        by_pk = {instance.pk: instance for instance in instances}
        _execute(statement, [_document(by_pk.values(), names), list(by_pk)])


def revision() -> Revision | None:
    """Gives the ledger's revision, or None if that cannot be told. Call it with the write lock, before writing."""
    connection = _thread.database.connection
    if _thread.is_sqlite:
        [(by_others,)] = _execute("PRAGMA data_version", ())
        return Revision(connection, by_others, connection.total_changes)
    [(own, oldest)] = _execute("SELECT txid_current(), txid_snapshot_xmin(txid_current_snapshot())", ())
    # An earlier transaction that is still open could yet write, without taking a new number.
    return Revision(connection, own) if oldest == own else None


def _insert_on_sqlite(instances: Sequence[M]) -> Sequence[Any]:
    names, start = _insertion(type(instances[0]))
    rows = ",".join([f"({_marks(len(names))})"] * len(instances))
    last = _execute(f"{start} VALUES {rows}", [value for row in _values(instances, names) for value in row]).lastrowid
    if instances[0]._meta.auto_field:  # SQLite numbers the rows of one statement consecutively.
        return range(last - len(instances) + 1, last + 1)
    return [instance.pk for instance in instances]


def _insert_on_postgresql(instances: Sequence[M]) -> Sequence[Any]:
    model = type(instances[0])
    names, start = _insertion(model)
    statement = f'{start} SELECT {_quoted(names)} FROM {_rows_of_document(model)} RETURNING "{model._meta.pk.attname}"'
    return [pk for (pk,) in _execute(statement, [_document(instances, names)]).fetchall()]


def _document(instances: Collection[M], names: tuple[str, ...]) -> str:
    return msgspec.json.encode([{name: each.__dict__[name] for name in names} for each in instances]).decode()


def _rows_of_document(model: Model) -> str:
    return f'json_populate_recordset(NULL::"{model._meta.db_table}", %s)'


def _execute(statement: str, values: Sequence[Any], many: bool = False) -> Any:
    database = _thread.database
    if database.connection is None:
        database.ensure_connection()
    with database.wrap_database_errors:
        cursor = database.connection.cursor()
        (cursor.executemany if many else cursor.execute)(statement, values)
        return cursor


def _select(model: Model, names: tuple[str, ...], filters: dict[str, Filter]) -> list[Any]:
    statement, converters = _selection(model, names)
    conditions: list[str] = []
    wanted: list[Any] = []
    matches_nothing = False
    for name, values in filters.items():
        if values is None:
            _field(model, name)
            conditions.append(f'"{name}" IS NULL')
            continue
        _plain_field(model, name)
        if isinstance(values, str):
            raise Unsupported(f"The filter on {model.__name__}.{name} is a string; give a collection of values.")
        matches_nothing |= not values
        conditions.append(f'"{name}" IN ({_marks(len(values))})')
        wanted += values
    return [] if matches_nothing else _read(statement + " AND ".join(conditions), wanted, converters)


def _read_for_pairs(statement: str, pairs: Collection[tuple[Any, Any]], converters: _Converters) -> list[Any]:
    if not pairs:
        return []
    rows = ",".join([f"({_marks(2)})"] * len(pairs))
    return _read(statement.format(rows), [value for pair in pairs for value in pair], converters)


def _read(statement: str, values: list[Any], converters: _Converters) -> list[Any]:
    database = _thread.database
    cursor = _execute(statement, values)
    with database.wrap_database_errors:
        rows = cursor.fetchall()
    if converters:
        rows = list(map(list, rows))
    times: dict[datetime, datetime] = {}  # Rows that one batch wrote share their times, so each is converted once.
    for index, column, convert in converters:
        for row in rows:
            value = row[index]
            if type(value) is datetime:
                if value not in times:
                    times[value] = convert(value, column, database)
                row[index] = times[value]
            elif value is not None:
                row[index] = convert(value, column, database)
    return rows


def _values(instances: Collection[M], names: tuple[str, ...]) -> list[list[Any]]:
    """Reads these columns from the instances, in the form that SQLite takes."""
    database = _thread.database
    read, times, documents = _reader(type(next(iter(instances))), names)
    rows = [list(read(instance.__dict__)) for instance in instances]
    last_time = adapted = None  # Most of a batch's times are one and the same object, which is adapted once.
    for index in times:
        for row in rows:
            if row[index] is not None:
                if row[index] is not last_time:
                    last_time = row[index]
                    adapted = database.ops.adapt_datetimefield_value(last_time)
                row[index] = adapted
    for index, field in documents:
        for row in rows:
            if row[index] is not None:
                row[index] = field.get_db_prep_save(row[index], database)
    return rows


def _loaded(model: type[M], names: tuple[str, ...], row: Sequence[Any]) -> M:
    """Makes an instance of the row's first columns. Django loads a field that is left out when it is first used."""
    instance = model.__new__(model)
    instance.__dict__ = dict(zip(names, row, strict=False))
    instance._state = _mark_stored(ModelState())
    return instance


def _mark_stored(state: ModelState) -> ModelState:
    state.adding = False
    state.db = DEFAULT_DB_ALIAS
    return state


def _marks(count: int) -> str:
    return ",".join([_thread.mark] * count)


def _quoted(names: Sequence[str], prefix: str = "") -> str:
    return ",".join(f'{prefix}"{name}"' for name in names)


# The rest reads the models' metadata. It runs once for each shape of statement, so its checks cost a send nothing.


@functools.cache
def _field(model: Model, name: str) -> Any:
    """Gives the field with this column, if this module can read and write it."""
    field: Any = next((each for each in model._meta.concrete_fields if each.attname == name), None)
    if field is None:
        raise _unknown_field(model, name)
    if _stored_type(field) not in _PLAIN_TYPES + _CONVERTED_TYPES:
        raise Unsupported(f"{model.__name__}.{name} is a {_stored_type(field).__name__}; use a QuerySet for it.")
    is_automatic = getattr(field, "auto_now", False) or getattr(field, "auto_now_add", False)
    if field.column != name or field.has_db_default() or is_automatic:
        raise Unsupported(f"{model.__name__}.{name} has an option that only the ORM applies; use a QuerySet for it.")
    return field


@functools.cache
def _plain_field(model: Model, name: str) -> Any:
    """Gives the field with this column, if its values can be compared without being converted."""
    field = _field(model, name)
    if _stored_type(field) not in _PLAIN_TYPES:
        raise Unsupported(f"{model.__name__}.{name} can only be filtered by None here; use a QuerySet for it.")
    return field


def _stored_type(field: Any) -> type:
    return _stored_type(field.target_field) if field.is_relation else type(field)


def _unknown_field(model: Model, name: str) -> Unsupported:
    columns = ", ".join(field.attname for field in model._meta.concrete_fields)
    return Unsupported(f"{model.__name__} has no column {name}; its columns are {columns}.")


@functools.cache
def _column_names(model: Model) -> tuple[str, ...]:
    return tuple(_field(model, field.attname).attname for field in model._meta.concrete_fields)


def _converters(fields: list[Any]) -> _Converters:
    database = _thread.database
    return [
        (index, column, convert)
        for index, column in enumerate(field.get_col(field.model._meta.db_table) for field in fields)
        for convert in database.ops.get_db_converters(column) + column.get_db_converters(database)
    ]


@functools.cache
def _selection(model: Model, names: tuple[str, ...]) -> tuple[str, _Converters]:
    converters = _converters([_field(model, name) for name in names])
    return f'SELECT {_quoted(names)} FROM "{model._meta.db_table}" WHERE ', converters


@functools.cache
def _selection_by_pairs(model: Model, names: tuple[str, ...], by: tuple[str, str]) -> tuple[str, _Converters]:
    first, second = (_plain_field(model, name).column for name in by)
    statement = f"""SELECT {_quoted(names, "a.")} FROM (VALUES {{}}) pair CROSS JOIN "{model._meta.db_table}" a
        WHERE a."{first}" = pair.column1 AND a."{second}" = pair.column2"""
    return statement, _converters([_field(model, name) for name in names])


class _Join(NamedTuple):
    statement: str
    converters: _Converters
    relation: str
    model: Model
    names: tuple[str, ...]


@functools.cache
def _joining(model: Model, by: tuple[str, str], related: tuple[str, ...]) -> _Join:
    relation, _, their_column = by[0].partition("__")
    foreign_key = _field(model, f"{relation}_id")
    other = foreign_key.related_model
    _plain_field(other, their_column)
    _plain_field(model, by[1])
    ours = _column_names(model)
    theirs = (other._meta.pk.attname, *related)
    # CROSS JOIN fixes SQLite's order of tables. Left to choose, it may walk every row that has the second value.
    statement = f"""SELECT {_quoted(ours, "a.")}, {_quoted(theirs, "b.")}, pair.column1, pair.column2
        FROM (VALUES {{}}) pair CROSS JOIN "{other._meta.db_table}" b CROSS JOIN "{model._meta.db_table}" a
        WHERE b."{their_column}" = pair.column1 AND a."{foreign_key.column}" = b."{theirs[0]}"
        AND a."{by[1]}" = pair.column2"""
    fields = [_field(model, name) for name in ours] + [_field(other, name) for name in theirs]
    return _Join(statement, _converters(fields), relation, other, theirs)


@functools.cache
def _insertion(model: Model) -> tuple[tuple[str, ...], str]:
    names = tuple(name for name in _column_names(model) if _field(model, name) is not model._meta.auto_field)
    return names, f'INSERT INTO "{model._meta.db_table}" ({_quoted(names)})'


@functools.cache
def _updating(model: Model, names: tuple[str, ...]) -> tuple[tuple[str, ...], str]:
    table = model._meta.db_table
    pk = model._meta.pk.attname
    columns = [_field(model, name).column for name in names]
    if _thread.is_sqlite:
        assignments = ",".join(f'"{column}"=?' for column in columns)
        return (*names, pk), f'UPDATE "{table}" SET {assignments} WHERE "{pk}"=?'
    # The planner cannot see into the document, so the list of keys is what leads it to the index.
    statement = f"""UPDATE "{table}" old SET ({_quoted(columns)}) = ROW({_quoted(columns, "new.")})
        FROM {_rows_of_document(model)} new WHERE old."{pk}" = new."{pk}" AND old."{pk}" = ANY(%s)"""
    return (*names, pk), statement


@functools.cache
def _reader(model: Model, names: tuple[str, ...]) -> tuple[Any, list[int], list[tuple[int, Any]]]:
    """Gives what reads these columns from an instance, and the places of the times and JSON documents among them."""
    fields = list(enumerate(_field(model, name) for name in names))
    times = [index for index, field in fields if isinstance(field, models.DateTimeField)]
    documents = [(index, field) for index, field in fields if isinstance(field, models.JSONField)]
    # With one name, itemgetter would give the bare value.
    read = operator.itemgetter(*names) if len(names) > 1 else lambda values: [values[names[0]]]
    return read, times, documents


@functools.cache
def _blueprint(model: Model) -> tuple[dict[str, Any], list[tuple[str, Callable[[], Any]]], dict[str, str]]:
    """Gives a model's defaults, those of them that are computed for each instance, and its relations' columns."""
    fields = [_field(model, name) for name in _column_names(model)]
    computed = [(field.attname, field.default) for field in fields if field.has_default() and callable(field.default)]
    relations = {field.name: field.attname for field in fields if field.is_relation}
    return {field.attname: field.get_default() for field in fields}, computed, relations


@functools.cache
def _row_type(names: tuple[str, ...]) -> Any:
    return namedtuple("Row", names)
