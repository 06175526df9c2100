"""Whether the database is the one that this version was written for."""

import pkgutil

from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from mesh import migrations
from mesh.protocol.errors import TransitError


def applied_migrations() -> set[str]:
    return {name for app, name in MigrationRecorder(connection).applied_migrations() if app == "mesh"}


def refuse_newer() -> None:
    if applied_migrations() - _known_migrations():
        raise TransitError("not_set_up", "The ledger was written by a newer Transit; upgrade this one to open it.")


def require_current() -> None:
    """Only `transit serve` creates or migrates a ledger."""
    if applied_migrations() != _known_migrations():
        refuse_newer()
        raise TransitError("not_set_up", "The ledger is not ready for this version; start `transit serve` first.")


def _known_migrations() -> set[str]:
    return {module.name for module in pkgutil.iter_modules(migrations.__path__)}
