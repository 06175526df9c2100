"""The spool's record of this host's sends, by idempotency key.

With the hub away, it tells a retry from a new send, and which same-host messages a session has yet to get.
"""

import time
from typing import NamedTuple

from mesh.daemon.spool.database import Spool, Statement
from mesh.protocol import limits
from mesh.protocol.ids import content_digest
from mesh.protocol.sockets import wire


class FirstTry(NamedTuple):
    id: str
    to: str
    digest: str
    typed: str = ""  # the address as the caller gave it


class SentLog:
    """Records each send under its idempotency key, with the same-host recipient that has yet to get it."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool

    def first_try(self, retry: wire.Send) -> FirstTry | None:
        select = "SELECT id, address, digest, typed_address FROM sent WHERE key = ? AND sender = ?"
        return next(map(FirstTry._make, self._spool.query(select, retry.message_id, retry.agent_id)), None)

    def files_of(self, agent_id: str, key: str) -> str | None:
        """Gives what was recorded of a send's files, or None if the key has not been used."""
        select = "SELECT files FROM sent WHERE key = ? AND sender = ?"
        return next((files for (files,) in self._spool.query(select, key, agent_id)), None)

    def row(self, send: wire.Send, typed: str, files: str, position: int, awaited_by: str | None) -> Statement:
        """Gives the statement that records the send, to be committed together with it."""
        digest = content_digest(send)
        values = (send.agent_id, send.message_id, send.id, send.to, digest, position, time.time(), awaited_by)
        return "INSERT INTO sent VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*values, typed, files)

    def correct(self, send: wire.Send) -> None:
        """Records that the send has another id or address now."""
        update = "UPDATE sent SET id = ?, address = ? WHERE key = ? AND sender = ?"
        self._spool.defer(update, send.id, send.to, send.message_id, send.agent_id)

    def free(self, send: wire.Send) -> None:
        self._spool.defer("DELETE FROM sent WHERE key = ? AND sender = ?", send.message_id, send.agent_id)

    def change_sender(self, former_id: str, agent_id: str) -> None:
        self._spool.defer("UPDATE OR IGNORE sent SET sender = ? WHERE sender = ?", agent_id, former_id)

    def awaited(self) -> list[tuple[str, str, str, str]]:
        """Lists the recipient, id, sender and key of each same-host message on its way, in the order sent."""
        select = "SELECT awaited_by, id, sender, key FROM sent WHERE awaited_by IS NOT NULL ORDER BY position"
        return self._spool.query(select)

    def change_awaiter(self, former_id: str, agent_id: str) -> None:
        self._spool.defer("UPDATE sent SET awaited_by = ? WHERE awaited_by = ?", agent_id, former_id)

    def stop_awaiting(self, key: str, id: str) -> None:
        self._spool.defer("UPDATE sent SET awaited_by = NULL WHERE key = ? AND id = ?", key, id)

    def forget_old(self, retention_days: float) -> None:
        """Deletes old keys. They are kept as long as the hub keeps bodies, and at least a day."""
        cutoff = time.time() - max(retention_days, 1) * limits.DAY
        oldest_unsent = "(SELECT coalesce(min(position), 9e18) FROM outbox)"
        self._spool.defer(f"DELETE FROM sent WHERE at < ? AND position < {oldest_unsent}", cutoff)
