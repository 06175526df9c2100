"""Sends a batch of messages in a fixed number of statements, and gives an outcome for each."""

import time
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings

from mesh.ledger.agents.callers import Caller, find_callers, tool_handler, unknown_caller
from mesh.ledger.agents.lookup import successor
from mesh.ledger.agents.visibility import Right, may, require_permission, sees_presence
from mesh.ledger.db import fast_sql
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import placing
from mesh.ledger.delivery.dead_letters import notify_sender
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.delivery.lifecycle import Reason
from mesh.ledger.membership import names
from mesh.ledger.messaging import unrouted
from mesh.ledger.messaging.attachments import access
from mesh.ledger.messaging.loop_guard import LoopGuard
from mesh.ledger.messaging.recipients import Recipients, Target
from mesh.ledger.messaging.request_batch import RequestBatch
from mesh.models import Agent, Delivery, Message, Room
from mesh.protocol import guards, limits
from mesh.protocol.addresses import Address, parse_address
from mesh.protocol.errors import TransitError, no_folder
from mesh.protocol.ids import content_digest, new_id, new_key
from mesh.protocol.presence import note_on_recipient
from mesh.protocol.tools import TOOLS

_EARLIER_SEND = ("uid", "sender_id", "key", "digest", "to_address", "reply_by", "chat_id", "aside_in_id")
_LONGEST_WAY_UP = timedelta(seconds=limits.SILENCE_SECONDS)

# This limits the senders that have no daemon to do it.
_rate_limiter = guards.RateLimiter(settings.TRANSIT["send_rate"])


@dataclass(slots=True)
class Outgoing:
    """A send whose arguments have been checked. `wire.Send` explains the fields that only a daemon sets."""

    sender: Caller
    to: Address
    body: str
    reply_to: str | None = None
    key: str | None = None
    attachments: list[str] = field(default_factory=list)
    expect_reply_seconds: int | None = None
    final: bool = True
    wake: bool = True
    reply_by: datetime | None = None
    id: str = field(default_factory=lambda: new_id("tx"))
    sent_at: datetime | None = None
    neighbour: Caller | None = None
    spooled: bool = False
    offered: bool = False
    refused: str | None = None
    refused_id: str | None = None
    written_in: str | None = None  # This is the key of the chat in which the operator wrote it.

    @classmethod
    def from_arguments(cls, sender: Caller, arguments: dict[str, Any], **more: Any) -> "Outgoing":
        """Checks the arguments of the tool send_message, and makes the send."""
        checked = TOOLS["send_message"].read_arguments(arguments)
        if checked["files"]:
            raise no_folder()
        to = parse_address(checked["to"])
        guards.check_request(to, checked["expect_reply_seconds"], checked["wake"])
        return cls(
            sender=sender,
            to=to,
            body=checked["message"],
            reply_to=checked["reply_to"],
            key=checked["message_id"],
            attachments=list(checked["attachments"]),
            expect_reply_seconds=checked["expect_reply_seconds"],
            final=checked["final"],
            wake=checked["wake"],
            **more,
        )

    @property
    def digest(self) -> str:
        return content_digest(self)

    def deadline(self, now: datetime) -> datetime | None:
        """A request that waited in a spool has used up some of its time. Its daemon's clock can add none."""
        if not self.expect_reply_seconds:
            return None
        latest = now + timedelta(seconds=self.expect_reply_seconds)
        if self.reply_by and (self.spooled or latest - self.reply_by < _LONGEST_WAY_UP):
            return min(self.reply_by, latest)
        return latest


class Sent(NamedTuple):
    """A send that the hub has committed, now or on an earlier try."""

    id: str
    to: str
    recipient_status: str | None = None
    is_at_request_limit: bool = False  # for a daemon that judges same-host sends
    recipient_note: str | None = None
    recipients: int | None = None  # of a post

    def as_result(self, key: str | None) -> dict[str, Any]:
        result: dict[str, Any] = {"id": self.id, "to": self.to, "recipient_status": self.recipient_status}
        if self.recipient_note:
            result["recipient_note"] = self.recipient_note
        if self.to.startswith("#"):
            result["recipients"] = self.recipients
        return result | {"status": "committed", "message_id": key}


class Rejection(NamedTuple):
    """A send that the hub turned down. If its sender had been told `spooled`, it is kept as a dead letter."""

    error: TransitError
    dead: bool = False


@atomic
def send_all(sends: list[Outgoing]) -> list[Sent | Rejection]:
    batch = _Batch(sends)
    outcomes = [batch.send(outgoing) for outgoing in sends]
    batch.save()
    return outcomes


def send(outgoing: Outgoing) -> Sent:
    [outcome] = send_all([outgoing])
    if isinstance(outcome, Rejection):
        raise outcome.error
    return outcome


@tool_handler
def send_message(agent: Agent, **arguments: Any) -> dict[str, Any]:
    """Sends one message by itself. A running hub gathers its sends into batches instead."""
    outgoing = Outgoing.from_arguments(Caller.of(agent), arguments)
    return send(outgoing).as_result(outgoing.key)


class _Batch:
    """Reads all that its sends need, decides each of them in memory, and then saves them together."""

    def __init__(self, sends: list[Outgoing]) -> None:
        self._agents = _find_parties(sends)
        known = [(self._agents[each.sender], each) for each in sends if each.sender in self._agents]
        self._recipients = Recipients([(sender, self._target(outgoing)) for sender, outgoing in known])
        self._filing = Filing(self._recipients.routes)
        self._loop_guard = LoopGuard(self._recipients.resolved, self._filing.now)
        self._requests = RequestBatch(self._filing.now)
        self._waiting_room = unrouted.WaitingRoom()
        self._with_attachments: list[Message] = []
        self._recipient_counts: dict[str, int] = {}

        # The messages that these reply to are read along, to see whether any of them is a request.
        ids = {id for outgoing in sends for id in (outgoing.id, outgoing.reply_to) if id}
        self._by_id: dict[str, Any] = {m.uid: m for m in fast_sql.values_list(Message, _EARLIER_SEND, uid=ids)}
        keys = {(sender.id, outgoing.key) for sender, outgoing in known if outgoing.key}
        keyed = fast_sql.values_of_pairs(Message, _EARLIER_SEND, ("sender_id", "key"), keys)
        self._by_key: dict[tuple[int, str | None], Any] = {(m.sender_id, m.key): m for m in keyed}

    def send(self, outgoing: Outgoing) -> Sent | Rejection:
        sender = self._agents.get(outgoing.sender)
        if not sender:
            return Rejection(unknown_caller())
        try:
            require_permission(sender, "send")
            if earlier := self._earlier_outcome(sender, outgoing):
                return earlier
            if outgoing.refused and self._may_try_again(sender, outgoing):
                outgoing = replace(outgoing, refused=None)
            return self._accept(sender, outgoing)
        except TransitError as error:
            if not outgoing.spooled or outgoing.id in self._by_id:
                return Rejection(error)
            may_wait = error.code == "no_route" and not outgoing.refused
            if may_wait and self._waiting_room.admits(sender, outgoing.to, outgoing.sent_at):
                self._file_unrouted(sender, outgoing)
                return Sent(outgoing.id, str(outgoing.to))
            self._file_dead(sender, outgoing, error)
            return Rejection(error, dead=True)

    def save(self) -> None:
        self._loop_guard.save()
        self._filing.save()
        access.link(self._with_attachments)
        self._requests.save()

    def _target(self, outgoing: Outgoing) -> Target:
        neighbour = self._agents.get(outgoing.neighbour) if outgoing.neighbour else None
        return neighbour if neighbour and not neighbour.retired_at else outgoing.to

    def _earlier_outcome(self, sender: Agent, outgoing: Outgoing) -> Sent | None:
        """Gives the first outcome, if this send has been made before."""
        if first := self._by_id.get(outgoing.id):
            # A keyed send may be replayed after its recipient's old address has gone to another agent.
            elsewhere = not outgoing.key and not self._recipients.is_same(sender, outgoing.to, first.to_address)
            if elsewhere or not _is_from(first, sender) or first.digest not in (outgoing.digest, ""):
                raise TransitError("id_conflict", f"Another message has the id {outgoing.id}; send this one again.")
        elif outgoing.key and (first := self._by_key.get((sender.id, outgoing.key))):
            same_content = first.digest == outgoing.digest
            if not (same_content and self._goes_to_same(sender, outgoing, first)):
                raise guards.idempotency_conflict(outgoing.key)
        return Sent(first.uid, first.to_address, recipients=self._told(sender, first)) if first else None

    def _goes_to_same(self, sender: Agent, retry: Outgoing, first: Any) -> bool:
        """The first try's address may have passed to another agent, so its entry counts too."""
        if self._recipients.is_same(sender, retry.to, first.to_address):
            return True
        recipient = self._recipients.look_up(sender, self._target(retry))
        entries = Delivery.objects.filter(message__uid=first.uid, message__room=None)
        return isinstance(recipient, Agent) and entries.received_by(recipient).exists()

    def _accept(self, sender: Agent, outgoing: Outgoing) -> Sent:
        if outgoing.refused:
            raise TransitError(outgoing.refused, "The hub refused it after the daemon had answered spooled.")
        # The daemon judged a send between two of its agents, and may have injected it already.
        judged = outgoing.neighbour is not None
        target = self._recipients.find(sender, self._target(outgoing), judged)
        if outgoing.attachments:
            access.check_sendable(sender, outgoing.attachments)
        if outgoing.expect_reply_seconds and not judged:
            self._requests.check_room(sender)
        is_limited = not may(sender, Right.SKIP_HUB_RATE_LIMIT)
        if is_limited:
            _rate_limiter.check_send(sender.pk, time.monotonic())
        if not (judged or outgoing.spooled):
            self._loop_guard.check(sender, target, outgoing.body)

        if is_limited:
            _rate_limiter.spend(sender.pk, time.monotonic())
        if isinstance(target, Agent):
            return self._file_direct(sender, outgoing, target)
        return self._file_post(sender, outgoing, target)

    def _file_direct(self, sender: Agent, outgoing: Outgoing, recipient: Agent) -> Sent:
        if self._waiting_room.holds_back(sender, outgoing.to, recipient):
            self._file_unrouted(sender, outgoing)
            return Sent(outgoing.id, recipient.address, recipient.status)
        message = self._message_in_chat(sender, outgoing, recipient)
        replied_to = self._by_id.get(outgoing.reply_to or "")
        placing.place_direct(message, sender, recipient, replied_to, outgoing.written_in)
        if not outgoing.offered and self._requests.is_stale(message, recipient):
            self._filing.file_dead(message, Reason.DEADLINE)
        else:
            self._filing.file(message, recipient)
        self._requests.add(message, recipient, replied_to, outgoing.offered)
        is_at_limit = bool(message.reply_by) and self._requests.is_full(sender)
        if sees_presence(sender, recipient):
            return Sent(message.uid, message.to_address, recipient.status, is_at_limit, note_on_recipient(recipient))
        return Sent(message.uid, message.to_address, None, is_at_limit)

    def _file_post(self, sender: Agent, outgoing: Outgoing, room: Room) -> Sent:
        message = self._message_in_chat(sender, outgoing, room)
        self._recipient_counts[message.uid] = len(self._filing.file(message, room))
        return Sent(message.uid, message.to_address, recipients=self._told(sender, message))

    def _message_in_chat(self, sender: Agent, outgoing: Outgoing, target: Agent | Room) -> Message:
        message = self._message(sender, outgoing, self._loop_guard.record(sender, target, outgoing.body).key)
        if outgoing.attachments:
            self._with_attachments.append(message)
        return message

    def _told(self, sender: Agent, message: Any) -> int | None:
        """Counts the recipients of a post, for a sender that may learn that."""
        if not (message.to_address.startswith("#") and may(sender, Right.SEE_RECIPIENTS)):
            return None
        if message.uid in self._recipient_counts:
            return self._recipient_counts[message.uid]
        return Delivery.objects.filter(message__uid=message.uid).exclude(agent=None).count()

    def _may_try_again(self, sender: Agent, outgoing: Outgoing) -> bool:
        """Says whether a send that was rejected too late, for want of a route, can go without overtaking another."""
        if outgoing.refused != "no_route" or outgoing.refused_id or not outgoing.sent_at or not outgoing.to.host:
            return False
        sent_at = outgoing.sent_at
        unsaved = [each for each in self._by_id.values() if isinstance(each, Message) and each.sender_id == sender.id]
        later = Message.objects.filter(sender=sender, key__isnull=False, sent_at__gt=sent_at)
        addresses = [each.to_address for each in unsaved if each.sent_at > sent_at]
        addresses += later.values_list("to_address", flat=True).distinct()
        return not any(
            self._recipients.is_same(sender, outgoing.to, address) for address in addresses if "@" in address
        )

    def _file_unrouted(self, sender: Agent, outgoing: Outgoing) -> None:
        message = self._message(sender, outgoing)
        self._filing.file_unrouted(message)
        self._requests.add(message, None)

    def _file_dead(self, sender: Agent, outgoing: Outgoing, error: TransitError) -> None:
        if (sender.pk, outgoing.key) in self._by_key:
            outgoing.key = None
        message = self._message(sender, outgoing)
        self._filing.file_dead(message, error.code)
        notify_sender(self._filing, sender, outgoing.refused_id or message.uid, message.to_address, error.code)
        self._requests.add_dead(message)

    def _message(self, sender: Agent, outgoing: Outgoing, chat_pk: str | None = None) -> Message:
        message = self._by_id[outgoing.id] = fast_sql.new(
            Message,
            uid=outgoing.id,
            kind=Message.Kind.ROOM if outgoing.to.is_room else Message.Kind.DM,
            sender=sender,
            chat_id=chat_pk,
            from_address=sender.address,
            to_address=str(outgoing.to),
            body=outgoing.body,
            reply_to=outgoing.reply_to,
            attachment_ids=",".join(outgoing.attachments),
            reply_by=outgoing.deadline(self._filing.now),
            final=outgoing.final,
            wake=outgoing.wake,
            # Every send gets a key, because search finds an agent's own messages by the index of keys.
            key=outgoing.key or new_key(time.time()),
            digest=outgoing.digest,
            sent_at=outgoing.sent_at or self._filing.now,
            created_at=self._filing.now,
        )
        if outgoing.key:
            self._by_key[sender.id, outgoing.key] = message
        return message


def _find_parties(sends: list[Outgoing]) -> dict[Caller, Agent]:
    callers = {caller for outgoing in sends for caller in (outgoing.sender, outgoing.neighbour) if caller}
    agents = find_callers(callers)
    for caller in callers:
        agent = agents.get(caller)
        if not agent and caller.host_pk and (introduced := names.introduce(caller)):
            agents[caller] = introduced
            unrouted.file_known()
        elif agent and agent.retired_at and (not agent.host or agent.host.revoked_at):
            # What an agent spooled before its name was released still goes out; nothing does after a revocation.
            del agents[caller]
    return agents


def _is_from(message: Any, sender: Agent) -> bool:
    if message.sender_id == sender.pk:
        return True
    return message.sender_id is not None and successor(Agent.objects.get(pk=message.sender_id)) == sender
