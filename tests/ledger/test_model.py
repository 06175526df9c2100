"""The ledger against a plain model of it, under any order of operations."""

import itertools
from dataclasses import dataclass, field
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import dead_letters
from mesh.ledger.delivery.filing import Filing
from mesh.models import Delivery, Message
from mesh.protocol.ids import new_id, new_key
from tests.support.cast import Machine, Player

picks = st.integers(0, 10**6)


@dataclass
class Entry:
    id: str
    sender: "Inbox | None" = None
    state: str = "queued"
    read: bool = False

    @property
    def is_channel(self):
        return self.id.startswith("dlv_")

    @property
    def is_open(self):
        return self.state == "queued" or (self.is_channel and self.state in ("injected", "read"))


@dataclass(eq=False)
class Inbox:
    player: Player
    addresses: list[str]
    entries: list[Entry] = field(default_factory=list)
    bookmark: int = 0
    became: "Inbox | None" = None

    @property
    def now(self):
        return self.became.now if self.became else self


def pick(choices, number):
    choices = list(choices)
    return choices[number % len(choices)]


class Ledger(RuleBasedStateMachine):
    @initialize()
    def start(self):
        self.savepoint = transaction.savepoint()
        self.host, self.numbers = Machine("beta"), itertools.count()
        self.inboxes, self.blocks, self.sends, self.settlers = [], set(), [], {}
        for _ in range(3):
            self.add_agent()

    def teardown(self):
        if hasattr(self, "savepoint"):
            transaction.savepoint_rollback(self.savepoint)

    def add_agent(self):
        name = f"agent-{next(self.numbers)}"
        self.inboxes.append(Inbox(self.host.player(name), [f"{name}@beta"]))

    def holders(self, id):
        return [entry for inbox in self.inboxes for entry in inbox.entries if entry.id == id]

    def has_entries(self):
        return any(inbox.entries for inbox in self.inboxes)

    def an_entry(self, number):
        return pick([(inbox, entry) for inbox in self.inboxes for entry in inbox.entries], number)

    @rule(source=picks, target_=picks, spelling=picks)
    def send(self, source, target_, spelling):
        sender, recipient = pick(self.inboxes, source), pick(self.inboxes, target_)
        arguments = {
            "to": pick(recipient.addresses, spelling),
            "message": "x" * 121,
            "message_id": new_key(next(self.numbers)),
        }
        if {(sender, recipient), (recipient, sender)} & self.blocks:
            assert sender.player.refusal("send_message", **arguments) == "contact_required"
            return
        sent = sender.player.send_message(**arguments)
        assert sent["to"] == recipient.addresses[-1]
        recipient.entries.append(Entry(sent["id"], sender))
        self.sends.append((sender, arguments, sent["id"]))

    @precondition(lambda self: self.sends)
    @rule(number=picks)
    def retry(self, number):
        sender, arguments, id = pick(self.sends, number)
        assert sender.now.player.send_message(**arguments)["id"] == id
        assert sender.now.player.refusal("send_message", **arguments | {"message": "other"}) == "idempotency_conflict"

    @rule(first=picks, second=picks)
    def ingest(self, first, second):
        recipients = list(dict.fromkeys([pick(self.inboxes, first), pick(self.inboxes, second)]))
        message = Message(uid=new_id("dlv"), kind="channel", from_address="alerts", to_address="#ops", body="down")
        filing = Filing()
        for inbox in recipients:
            filing.file(message, inbox.player.agent)
        atomic(filing.save)()
        for inbox in recipients:
            inbox.entries.append(Entry(message.uid))

    @precondition(has_entries)
    @rule(number=picks)
    def acknowledge(self, number):
        inbox, entry = self.an_entry(number)
        inbox.player.acknowledge(entry.id, 0)
        entry.state = "injected" if entry.state == "queued" else entry.state

    @precondition(has_entries)
    @rule(number=picks)
    def read(self, number):
        inbox, entry = self.an_entry(number)
        inbox.player.read_message(id=entry.id)
        entry.read = True
        entry.state = "read" if entry.is_channel and entry.is_open else entry.state

    @precondition(has_entries)
    @rule(number=picks)
    def mark_handled(self, number):
        inbox, entry = self.an_entry(number)
        settler = self.settlers.get(entry.id)
        if entry.is_channel and (settler.now is not inbox if settler else entry.state == "dead" or not entry.read):
            code = "already_settled" if settler or entry.state == "dead" else "read_required"
            assert inbox.player.refusal("mark_handled", delivery_id=entry.id) == code
            return
        duplicate = bool(settler) if entry.is_channel else entry.state in ("handled", "dead")
        assert inbox.player.mark_handled(delivery_id=entry.id)["duplicate"] == duplicate
        if entry.is_channel and not duplicate:
            self.settlers[entry.id] = inbox
        for each in [] if duplicate else [entry, *(other for other in self.holders(entry.id) if other.is_open)]:
            each.state = "handled"

    @rule(who=picks, number=picks)
    def move_bookmark(self, who, number):
        inbox = pick(self.inboxes, who)
        sequence = number % (len(inbox.entries) + 1)
        passed = [entry for entry in inbox.entries[:sequence] if entry.is_open and sequence > inbox.bookmark]
        if any(entry.is_channel for entry in passed):
            assert inbox.player.refusal("set_inbox_bookmark", sequence=sequence) == "unsettled_delivery"
            return
        inbox.bookmark = max(inbox.bookmark, sequence)
        assert inbox.player.set_inbox_bookmark(sequence=sequence)["bookmark"] == inbox.bookmark
        for entry in passed:
            entry.state = "handled"

    @rule(first=picks, second=picks)
    def block_or_unblock(self, first, second):
        blocker = pick(self.inboxes, first)
        blocked = pick([inbox for inbox in self.inboxes if inbox is not blocker], second)
        self.blocks ^= {(blocker, blocked)}
        tool = blocker.player.block_contact if (blocker, blocked) in self.blocks else blocker.player.unblock_contact
        tool(address=blocked.addresses[0])

    @rule(who=picks)
    def rename(self, who):
        inbox, name = pick(self.inboxes, who), f"role-{next(self.numbers)}"
        self.host.name(inbox.player.caller.uid, name)
        inbox.addresses.append(f"{name}@beta")

    @rule(first=picks, second=picks)
    def take_over(self, first, second):
        former = self.inboxes.pop(first % len(self.inboxes))
        role = former.became = pick(self.inboxes, second)
        self.host.name(role.player.caller.uid, role.addresses[-1].partition("@")[0], absorbs=former.player.caller.uid)
        role.entries += [e for e in former.entries if e.is_open and e.id not in {own.id for own in role.entries}]
        role.addresses[:0] = former.addresses
        self.blocks = {(a.now, b.now) for a, b in self.blocks if a.now is not b.now}
        self.add_agent()

    @precondition(has_entries)
    @rule(number=picks)
    def expire(self, number):
        inbox, entry = self.an_entry(number)
        aged = Delivery.objects.filter(agent=inbox.player.agent, message__uid=entry.id)
        aged.update(queued_at=timezone.now() - timedelta(days=31))
        assert dead_letters.expire_some() == entry.is_open
        if entry.is_open and entry.sender:
            notice = entry.sender.now.player.entries()[-1]
            assert (notice["kind"], notice["reply_to"]) == ("undeliverable", entry.id)
            entry.sender.now.entries.append(Entry(notice["id"]))
        entry.state = "dead" if entry.is_open else entry.state

    @invariant()
    def each_inbox_is_as_the_model_says(self):
        for inbox in getattr(self, "inboxes", ()):
            expected = [(seq, entry.id, entry.state) for seq, entry in enumerate(inbox.entries, 1)]
            assert [(entry["seq"], entry["id"], entry["state"]) for entry in inbox.player.entries()] == expected
            counts = {"latest_seq": len(expected), "bookmark": inbox.bookmark}
            assert inbox.player.check_inbox() == counts | {"open": sum(entry.is_open for entry in inbox.entries)}


@pytest.mark.usefixtures("ledger")
def test_the_ledger_agrees_with_its_model():
    run_state_machine_as_test(
        Ledger, settings=settings(max_examples=settings.default.max_examples // 5, stateful_step_count=30)
    )
