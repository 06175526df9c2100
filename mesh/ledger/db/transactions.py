"""Runs ledger functions in transactions, one writer at a time, and reports a failing database as an outage."""

import contextlib
import functools
import sqlite3
import threading
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from django.db import InterfaceError, OperationalError, connection, transaction

from mesh.ledger.db import fast_sql
from mesh.protocol.errors import TransitError, storage_full

P = ParamSpec("P")
R = TypeVar("R")

_WRITE_LOCK = 0x7472616E736974
_END_FROZEN_WRITER = """
SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = %s
AND datname = current_database() AND wait_event_type = 'Client' AND state_change < now() - interval '10 seconds'"""
# A sender that finds the ledger locked polls for it ever more slowly, so the pause grows with the step.
_PAUSE_IN_STEPS = 3
_SHORTEST_PAUSE_SECONDS = 0.02
# SQLite reports a full disk as an I/O error when it cannot grow its log's index.
_SQLITE_DISK_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_POSTGRESQL_DISK_FULL = "53100"
_thread = threading.local()


def atomic(function: Callable[P, R]) -> Callable[P, R]:
    """Runs the function in a transaction of its own, or in that of the ledger function that called it.

    One transaction writes at a time, on PostgreSQL as on SQLite. That keeps numbers gapless, commits rows in the
    order of their pks and rules out deadlocks; group commit makes up for the waiting.
    """

    @functools.wraps(function)
    def in_transaction(*arguments: P.args, **options: P.kwargs) -> R:
        if getattr(_thread, "writing", False):
            return function(*arguments, **options)
        _thread.writing = True
        try:
            with _begin():
                return function(*arguments, **options)
        except (OperationalError, InterfaceError) as failure:
            raise outage(failure) from failure
        finally:
            _thread.writing = False

    return in_transaction


def in_batches(do_some: Callable[[], bool]) -> None:
    """Repeats a step for as long as it says that there may be more, and lets sends through in between."""
    while True:
        started = time.monotonic()
        if not do_some():
            return
        time.sleep(max(_SHORTEST_PAUSE_SECONDS, _PAUSE_IN_STEPS * (time.monotonic() - started)))


def end_frozen_writer() -> None:
    """Ends a session that froze halfway through a request with the write lock. PostgreSQL ends only idle ones."""
    with connection.cursor() as cursor:
        cursor.execute(_END_FROZEN_WRITER, [_WRITE_LOCK])


def _begin() -> contextlib.ExitStack:
    database = fast_sql.database()
    was_open = database.connection is not None and not database.in_atomic_block
    try:
        with contextlib.ExitStack() as stack:
            stack.enter_context(transaction.atomic())
            if database.vendor == "postgresql":
                with connection.cursor() as cursor:
                    cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_WRITE_LOCK])
            return stack.pop_all()
    except (OperationalError, InterfaceError):
        if connection.vendor != "postgresql" or not was_open:
            raise
    # The server has been restarted since this connection's last use, and nothing has been done yet.
    connection.close()
    return _begin()


def outage(failure: Exception) -> TransitError:
    """Gives the error that a caller is told when the database itself fails. The next use opens a fresh connection."""
    connection.close()
    if _is_disk_full(failure.__cause__):  # Django raises its own error from the driver's.
        return storage_full("the hub")
    return TransitError("hub_unavailable", "The hub cannot use its database just now; retry shortly.")


def _is_disk_full(driver_error: BaseException | None) -> bool:
    if code := getattr(driver_error, "sqlite_errorcode", None):
        return code & 0xFF in _SQLITE_DISK_FULL  # The low byte of an extended code is its primary code.
    return getattr(driver_error, "sqlstate", None) == _POSTGRESQL_DISK_FULL
