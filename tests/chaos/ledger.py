"""The ledger at the end of a run, as the checker reads it."""

from collections import defaultdict
from typing import NamedTuple

from tests.chaos.players import label_of

_AGENTS = "SELECT id, address, kind, retired_at IS NOT NULL, merged_into_id FROM mesh_agent"
_ENTRIES = """
SELECT m.uid, m.kind, m.body, m.reply_to, m.room_id, m.room_seq, d.agent_id, d.seq, d.state, d.open, d.reason,
       m.id
FROM mesh_message m LEFT JOIN mesh_delivery d ON d.message_id = m.id"""
_SETTLEMENTS = "SELECT uid, text, outcome FROM mesh_outboundpost WHERE kind = 'reply'"


class Inbox(NamedTuple):
    pk: int
    address: str
    kind: str
    is_retired: bool
    merged_into: int | None


class Entry(NamedTuple):
    id: str
    kind: str
    body: str
    reply_to: str | None
    room: int | None
    room_seq: int | None
    inbox: int | None
    seq: int | None
    state: str | None
    is_open: bool
    reason: str | None
    place: int  # in the order of the hub's commits

    def __repr__(self):
        return f"{self.id}, number {self.seq} of inbox {self.inbox}, {self.state} {self.reason}".strip()


class Ledger:
    def __init__(self, query):
        self.entries = [Entry(*row) for row in query(_ENTRIES)]
        self.inboxes = {row[0]: Inbox(*row) for row in query(_AGENTS)}
        self.settlements = query(_SETTLEMENTS)
        self.reported_dead = {entry.reply_to for entry in self.entries if entry.kind == "undeliverable"}
        self.current = {inbox.address for inbox in self.inboxes.values() if not inbox.is_retired}
        self._forwards = dict(query("SELECT address, agent_id FROM mesh_alias"))
        self.by_label = defaultdict(list)
        for entry in self.entries:
            self.by_label[label_of(entry.body)].append(entry)

    def owner_of(self, inbox_pk):
        """The address of the agent that has this inbox, or has taken it over."""
        inbox = self.inboxes[inbox_pk]
        return self.owner_of(inbox.merged_into) if inbox.merged_into else inbox.address

    def follow(self, address):
        """The address that this one forwards to, or else itself."""
        return self.owner_of(self._forwards[address]) if address in self._forwards else address
