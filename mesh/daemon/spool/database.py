"""The daemon's only database: one SQLite file, synced before anything is acknowledged."""

import asyncio
import contextlib
import functools
import logging
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mesh.daemon.spool import schema
from mesh.protocol.errors import TransitError, storage_full
from mesh.protocol.ids import new_id
from mesh.protocol.sockets import wire
from mesh.runtime.group_commit import GroupCommitter, Report

logger = logging.getLogger(__name__)

_DEFERRAL_SECONDS = 0.25
_IDLE_SECONDS = 1
_QUICK_COMMIT_SECONDS = 0.005

Statement = tuple[str, tuple[Any, ...]]
Done = Callable[[TransitError | None], object]


class _Job(NamedTuple):
    bookkeeping: list[Statement]  # if the commit fails, these are owed to the next
    statements: list[Statement]
    done: Done | None


_EMPTY_LOG = _Job([], [], None)


class Spool:
    """Reads and writes the daemon's SQLite file. Writes are committed in groups, and synced."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._loop = asyncio.get_running_loop()
        self._writer = _open_or_set_aside(path)
        self._reader = sqlite3.connect(path, isolation_level=None)
        self._deferred: list[Statement] = []
        self._owed: list[Statement] = []
        self._committer = GroupCommitter("spool writer", self._commit, _QUICK_COMMIT_SECONDS)
        self._written_at: float | None = None  # since the log was last emptied
        self.id = self.fact("id")

    def query(self, sql: str, *values: object) -> list[Any]:
        return self._reader.execute(sql, values).fetchall()

    def fact(self, key: str) -> str:
        return next((value for (value,) in self.query("SELECT value FROM facts WHERE key = ?", key)), "")

    def set_fact(self, key: str, value: str) -> None:
        """The write is deferred, so `fact` gives the new value only after the next commit."""
        self.defer("INSERT OR REPLACE INTO facts VALUES (?, ?)", key, value)

    def write(self, statements: list[Statement], done: Done | None = None) -> None:
        """Commits all of them or none, then calls `done` on the loop with the failure, if any."""
        bookkeeping, self._deferred = self._deferred, []
        self._committer.submit(_Job(bookkeeping, statements, done))
        if self._written_at is None:
            self._loop.call_later(_IDLE_SECONDS, self._empty_log_once_idle)
        self._written_at = self._loop.time()

    def defer(self, sql: str, *values: object) -> None:
        """Queues bookkeeping that nobody waits for. It rides on the next commit, and so costs no sync of its own."""
        if not self._deferred:
            self._loop.call_later(_DEFERRAL_SECONDS, self._write_deferred)
        self._deferred.append((sql, values))

    async def flush(self) -> None:
        """Returns once everything so far has been tried."""
        flushed = asyncio.Event()
        self.write([], lambda failure: flushed.set())
        await flushed.wait()

    def problems(self) -> list[str]:
        return [
            f"A damaged spool was set aside as {path}; messages in it may be unsent."
            for path in sorted(self._path.parent.glob(f"{self._path.name}.damaged-*[0-9]"))
        ]

    def _write_deferred(self) -> None:
        if self._deferred:
            self.write([])

    def _empty_log_once_idle(self) -> None:
        """Empties SQLite's log, which would otherwise keep the bodies that have been sent."""
        if self._written_at and self._loop.time() - self._written_at < _IDLE_SECONDS:
            self._loop.call_later(_IDLE_SECONDS, self._empty_log_once_idle)
            return
        self._written_at = None
        self._committer.submit(_EMPTY_LOG)

    def _commit(self, jobs: list[_Job]) -> Report:
        failure = None
        try:
            with self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                for statements in (self._owed, *(job.bookkeeping + job.statements for job in jobs)):
                    for sql, values in statements:
                        self._writer.execute(sql, values)
                self._writer.execute("COMMIT")  # the driver would compile its own each time
            self._owed = []
        except sqlite3.Error as error:
            logger.error("Cannot write the spool %s: %s", self._path, error)
            self._owed += [statement for job in jobs for statement in job.bookkeeping]
            failure = storage_full("this host") if isinstance(error, sqlite3.OperationalError) else _damaged(self._path)
        if jobs[-1] is _EMPTY_LOG:
            with contextlib.suppress(sqlite3.Error):
                self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return functools.partial(_report, jobs, failure)


def save_copy(path: Path, copy: Path) -> None:
    """Copies a spool that may be in use, for a backup."""
    with contextlib.closing(sqlite3.connect(path)) as spool:
        spool.execute("VACUUM INTO ?", [str(copy)])
    with contextlib.closing(sqlite3.connect(copy)) as spool, spool:
        # The hub may have got further in the original, and would take the copy's next name changes for repeats.
        spool.execute("UPDATE facts SET value = ? WHERE key = 'id'", [new_id("spool")])


def _report(jobs: list[_Job], failure: TransitError | None) -> None:
    for job in jobs:
        if job.done:
            job.done(failure)


def _damaged(path: Path) -> TransitError:
    return TransitError("not_set_up", f"{path} is damaged, so nothing was stored; restart the daemon to set it aside.")


def _open_or_set_aside(path: Path) -> sqlite3.Connection:
    try:
        return _open(path)
    except sqlite3.DatabaseError as damage:
        # A full disk or a lock is no fault of the file. SQLITE_ERROR is how a lost table or a strange header shows.
        if isinstance(damage, sqlite3.OperationalError) and damage.sqlite_errorcode != sqlite3.SQLITE_ERROR:
            raise TransitError("not_set_up", f"Cannot open {path} ({damage}); check the disk.") from None
        aside = f"{path}.damaged-{time.strftime('%Y%m%d-%H%M%S')}"
        for suffix in ("-wal", "-shm", ""):
            if (part := Path(f"{path}{suffix}")).exists():
                part.rename(f"{aside}{suffix}")
        logger.error("The spool is damaged (%s), and has been set aside as %s", damage, aside)
        return _open(path)


def _open(path: Path) -> sqlite3.Connection:
    log = Path(f"{path}-wal")
    if log.exists() and log.stat().st_size and not (path.exists() and path.stat().st_size):
        raise sqlite3.DatabaseError("only its log is left")  # which SQLite would delete
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        [(version,)] = connection.execute("PRAGMA user_version")
        if version > schema.VERSION:
            raise TransitError("not_set_up", f"{path} was written by a newer Transit; upgrade this machine's.")
        if (verdict := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON")
        connection.execute("PRAGMA secure_delete=ON")  # a body that has been sent leaves nothing behind
        schema.upgrade(connection, version)
        _check_frames(connection)
    except BaseException:
        connection.close()
        raise
    return connection


def _check_frames(connection: sqlite3.Connection) -> None:
    """Checks that every stored frame can be read. SQLite checks only its own structure."""
    try:
        for (frame,) in connection.execute("SELECT frame FROM outbox"):
            msgspec.json.decode(frame, type=wire.Send | wire.Name)
    except (msgspec.DecodeError, ValueError, TypeError):
        raise sqlite3.DatabaseError("a message in it cannot be read") from None
