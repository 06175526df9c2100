"""Checks that the database is there, and is the one that this version was written for."""

import contextlib
import pkgutil
from collections.abc import Iterator
from typing import Any

from django.db import DatabaseError, connection
from django.db.migrations.recorder import MigrationRecorder

from mesh import migrations
from mesh.ledger.db.transactions import outage
from mesh.models import Agent
from mesh.protocol.errors import TransitError

OAUTH_APP = "oauth2_provider"
_SET_UP_LOCK = 0x7472616E736975


def connect() -> None:
    """Connects, or raises an error for the operator that says where the database is and what it answered."""
    try:
        connection.ensure_connection()
    except DatabaseError as failure:
        raise _cannot_connect(failure) from None


def applied_migrations(database: Any = connection) -> set[str]:
    return {name for app, name in MigrationRecorder(database).applied_migrations() if app == "mesh"}


def has_oauth_tables(database: Any = connection) -> bool:
    """Says whether OAuth has ever been on."""
    return any(app == OAUTH_APP for app, _ in MigrationRecorder(database).applied_migrations())


def has_served() -> bool:
    """Says whether a hub has ever run on it, and so it has a secret key and something to lose."""
    return bool(applied_migrations()) and Agent.objects.exists()


def refuse_newer(database: Any = connection) -> None:
    if applied_migrations(database) - _known_migrations():
        raise TransitError("not_set_up", "The ledger was written by a newer Transit; upgrade this one to open it.")


def require_current() -> None:
    """Raises unless the ledger is migrated to this version. A command never creates or migrates it."""
    connect()
    if applied_migrations() != _known_migrations():
        refuse_newer()
        raise TransitError("not_set_up", "The ledger is not ready for this version; start `transit serve` first.")


@contextlib.contextmanager
def setting_up() -> Iterator[None]:
    """Holds the set-up lock, so that of the hub processes that start together, one migrates and the others wait."""
    connect()
    try:
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_lock(%s)", [_SET_UP_LOCK])
        yield
    finally:
        connection.close()  # This lets go of the lock.


def _known_migrations() -> set[str]:
    return {module.name for module in pkgutil.iter_modules(migrations.__path__)}


def _cannot_connect(failure: DatabaseError) -> TransitError:
    if (error := outage(failure)).code == "storage_full":
        return error
    given = connection.settings_dict
    reason = str(failure).partition("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:").strip()
    if connection.vendor == "sqlite":
        return TransitError("not_set_up", f"Cannot open {given['NAME']} ({reason}); check it, or restore a backup.")
    where = f"{given['NAME']} at {given['HOST'] or 'the local socket'}:{given['PORT'] or 5432}"
    return TransitError(
        "hub_unavailable", f"Cannot use the database {where} ({reason}); start it, or correct TRANSIT_DATABASE_URL."
    )
