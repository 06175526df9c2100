"""Saves the whole ledger as one SQLite file and loads it again, whichever database it comes from or goes to.

Tables are copied as their migrations left them, so this works on a ledger that has yet to be upgraded.
"""

import contextlib
import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.sqlite3.base import DatabaseWrapper
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from mesh.ledger.db import schema
from mesh.models import Agent, Host, OutboundPost
from mesh.protocol.errors import TransitError

_FILE = "backup"
_ROWS_AT_ONCE = 2000
_MADE_AGAIN = ("django_q", "sessions")


def save_snapshot(path: Path) -> None:
    """Saves one moment of the ledger. The hub goes on writing meanwhile."""
    ledger = connections[DEFAULT_DB_ALIAS]
    if ledger.vendor == "sqlite":
        with ledger.cursor() as cursor:
            cursor.execute("VACUUM INTO %s", [str(path)])
        return
    with _opened(path) as file, _long_transaction(ledger, "REPEATABLE READ"), _all_apps_of(ledger):
        _copy(ledger, file)


def load_snapshot(path: Path) -> None:
    """Makes the snapshot the ledger, whole or not at all. It uses the file up."""
    ledger = connections[DEFAULT_DB_ALIAS]
    with _opened(path) as file:
        schema.refuse_newer(file)
        _doubt_pending_posts(file)
        # On PostgreSQL a link would otherwise pass for that of another hub process, until its lease ran out.
        Host.objects.using(_FILE).update(link=None)
        _set_agents_offline(file)
        if ledger.vendor != "sqlite":
            with schema.setting_up(), _long_transaction(ledger, "READ COMMITTED"), _all_apps_of(file):
                require_no_ledger()
                _copy(file, ledger)
            return
    shutil.move(path, ledger.settings_dict["NAME"])


def require_no_ledger() -> None:
    """Raises if the PostgreSQL database is in use. A SQLite ledger is a file, which the caller checks for."""
    ledger = connections[DEFAULT_DB_ALIAS]
    if ledger.vendor != "sqlite":
        schema.connect()
        if MigrationRecorder(ledger).has_table():
            raise TransitError("conflict", "The database of TRANSIT_DATABASE_URL is in use; restore into an empty one.")


def _set_agents_offline(file: BaseDatabaseWrapper) -> None:
    fleet = Agent.objects.using(_FILE).exclude(host=None)
    if "0006_attention" in schema.applied_migrations(file):
        fleet.set_offline()
    else:  # A backup of 0.1.0 has no columns for attention.
        fleet.update(status=Agent.Status.OFFLINE, push=False)


def _doubt_pending_posts(file: BaseDatabaseWrapper) -> None:
    """The hub that was backed up may have gone on to send these posts, so each is looked up before it is tried."""
    now = timezone.now()
    if OutboundPost._meta.db_table in file.introspection.table_names():
        OutboundPost.objects.using(_FILE).filter(due_at__isnull=False, started_at=None).update(started_at=now)
        return
    with file.cursor() as cursor:  # A backup of 0.1.0 has not been migrated yet.
        cursor.execute(
            "UPDATE mesh_settlement SET post_started_at = %s WHERE post = 'pending' AND post_started_at IS NULL",
            [file.ops.adapt_datetimefield_value(now)],
        )


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BaseDatabaseWrapper]:
    given = {DEFAULT_DB_ALIAS: {"ENGINE": "django.db.backends.sqlite3", "NAME": path}}
    file = connections[_FILE] = DatabaseWrapper(connections.configure_settings(given)[DEFAULT_DB_ALIAS], _FILE)
    try:
        yield file
    finally:
        file.close()
        del connections[_FILE]


@contextlib.contextmanager
def _long_transaction(postgresql: BaseDatabaseWrapper, isolation: str) -> Iterator[None]:
    with transaction.atomic(), postgresql.cursor() as cursor:
        cursor.execute(f"SET TRANSACTION ISOLATION LEVEL {isolation}")
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        yield


@contextlib.contextmanager
def _all_apps_of(source: BaseDatabaseWrapper) -> Iterator[None]:
    """Only the tables of installed apps are copied, and OAuth may be off by now, or on for the hub alone."""
    with contextlib.ExitStack() as stack:
        if schema.has_oauth_tables(source) and not apps.is_installed(schema.OAUTH_APP):
            apps.set_installed_apps([*settings.INSTALLED_APPS, schema.OAUTH_APP])
            stack.callback(apps.unset_installed_apps)
        yield


def _copy(source: BaseDatabaseWrapper, target: BaseDatabaseWrapper) -> None:
    applied = MigrationExecutor(source).loader.applied_migrations
    executor = MigrationExecutor(target)
    everything = executor.migration_plan(executor.loader.graph.leaf_nodes())
    state = executor.migrate([], [step for step in everything if (step[0].app_label, step[0].name) in applied])
    models = [m for m in state.apps.get_models(include_auto_created=True) if m._meta.app_label not in _MADE_AGAIN]
    with transaction.atomic(target.alias), target.cursor() as cursor:
        if target.vendor == "postgresql":
            cursor.execute("SET CONSTRAINTS ALL DEFERRED")  # The migrations have made some of them immediate.
        for model in models:
            if model._meta.managed and not model._meta.proxy:
                _copy_table(model, source, target)
        for statement in target.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)


def _copy_table(model: Any, source: BaseDatabaseWrapper, target: BaseDatabaseWrapper) -> None:
    fields = model._meta.local_concrete_fields
    quoted = target.ops.quote_name
    table = quoted(model._meta.db_table)
    columns = ",".join(quoted(field.column) for field in fields)
    found = model._base_manager.using(source.alias).order_by("pk").values_list(*(field.attname for field in fields))
    rows = (
        [field.get_db_prep_save(value, target) for field, value in zip(fields, row, strict=True)]
        for row in found.iterator(_ROWS_AT_ONCE)
    )
    with target.cursor() as cursor:
        cursor.execute(f"DELETE FROM {table}")  # A migration may have put rows there.
        while some := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            cursor.executemany(f"INSERT INTO {table} ({columns}) VALUES ({','.join(['%s'] * len(fields))})", some)
