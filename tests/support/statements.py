"""Counts what reaches the database, through the ORM or past it."""

import contextlib
import re
from unittest import mock

from django.db import connection

from mesh.ledger.db import fast_sql

_IS_OVERHEAD = re.compile("advisory|txid_current")  # SQLite needs no query for these


@contextlib.contextmanager
def statements():
    """Gives a list that fills with every read and write."""
    seen, execute_raw = [], fast_sql._execute

    def note(execute, sql, *more, **options):
        if sql.lstrip().startswith(("SELECT", "INSERT", "UPDATE", "DELETE")) and not _IS_OVERHEAD.search(sql):
            seen.append(sql)
        return execute(sql, *more, **options)

    def raw(*arguments, **options):
        return note(execute_raw, *arguments, **options)

    with connection.execute_wrapper(note), mock.patch.object(fast_sql, "_execute", raw):
        yield seen
