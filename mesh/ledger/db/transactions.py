"""The ledger's unit of writing."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from django.db import InterfaceError, OperationalError, connection, transaction

from mesh.protocol.errors import TransitError, storage_full

P = ParamSpec("P")
R = TypeVar("R")

_WRITE_LOCK = 0x7472616E736974
_END_FROZEN_WRITER = """
SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = %s
AND datname = current_database() AND wait_event_type = 'Client' AND state_change < now() - interval '10 seconds'"""
# A sender that finds the ledger locked polls for it ever more slowly, so the pause grows with the step.
_PAUSE_IN_STEPS, _SHORTEST_PAUSE_SECONDS = 3, 0.02
_thread = threading.local()


def atomic(function: Callable[P, R]) -> Callable[P, R]:
    """Runs the function in a transaction of its own, or in that of the ledger function that called it.

    One transaction writes at a time, on PostgreSQL as on SQLite. That keeps numbers gapless, commits rows in the
    order of their keys and rules out deadlocks; group commit makes up for the waiting.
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
    """PostgreSQL ends a session that idles in a transaction, but not one that froze halfway through a request."""
    with connection.cursor() as cursor:
        cursor.execute(_END_FROZEN_WRITER, [_WRITE_LOCK])


def _begin() -> contextlib.ExitStack:
    was_open = connection.connection is not None and not connection.in_atomic_block
    try:
        with contextlib.ExitStack() as stack:
            stack.enter_context(transaction.atomic())
            if connection.vendor == "postgresql":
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
    """What a caller is told when the database itself fails. The next use opens a fresh connection."""
    connection.close()
    if any(sign in str(failure).lower() for sign in ("disk is full", "no space left", "disk i/o error")):
        return storage_full("the hub")
    return TransitError("hub_unavailable", "The hub cannot use its database just now; retry shortly.")
