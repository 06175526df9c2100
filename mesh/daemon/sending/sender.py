"""`send_message` on a host: judge it, spool it, and answer when the hub has it or is slow to say so."""

import asyncio
import functools
import logging
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from typing import Any

from mesh.daemon.delivery.queue import SameHostMessage
from mesh.daemon.delivery.router import DeliveryRouter
from mesh.daemon.hub_link import HubLink
from mesh.daemon.sending.guards import SendGuards
from mesh.daemon.sessions.model import LocalAgent
from mesh.daemon.sessions.names import Names
from mesh.daemon.spool.database import Spool
from mesh.daemon.spool.outbox import Item, Outbox
from mesh.daemon.spool.sent_log import FirstTry, SentLog
from mesh.protocol import guards, limits
from mesh.protocol.addresses import OPERATOR, Address, parse_address
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import content_digest, new_id, new_key, timestamp
from mesh.protocol.presence import note_on_recipient
from mesh.protocol.sockets import wire
from mesh.runtime.tasks import settle

logger = logging.getLogger(__name__)


class _State(Enum):
    """Says how far a message has got that the hub has not acknowledged."""

    WRITING = auto()  # It is being synced to the spool, and its caller waits.
    WAITING = auto()  # It is on disk, and its caller waits a little longer for the hub.
    WITHDRAWING = auto()  # The hub rejected it in time. Its caller is told once it is off the disk.
    SPOOLED = auto()  # Its caller was told `spooled`, so it can no longer be withdrawn.
    REJECTED = auto()  # The hub rejected it too late. It goes up again, to be recorded as a dead letter.
    STUCK = auto()  # The hub rejected even that. It stays in the spool until the daemon next starts.


_CALLER_WAITS = (_State.WRITING, _State.WAITING, _State.WITHDRAWING)


@dataclass(slots=True)
class _Unsent:
    """A message that the hub has not acknowledged."""

    frame: wire.Send
    item: Item
    state: _State
    neighbour: LocalAgent | None = None  # its recipient, if that is on this host
    same_host: SameHostMessage | None = None
    answers: list[asyncio.Future[dict[str, Any]]] = field(default_factory=list)  # owed to its caller and any retries
    timer: asyncio.TimerHandle | None = None


class Sender:
    """Takes each send from its caller to the hub's acknowledgement, and answers a retry as it did the first try."""

    def __init__(
        self,
        spool: Spool,
        sent_log: SentLog,
        outbox: Outbox,
        hub_link: HubLink,
        names: Names,
        send_guards: SendGuards,
        router: DeliveryRouter,
    ) -> None:
        self._spool = spool
        self._sent_log = sent_log
        self._outbox = outbox
        self._hub_link = hub_link
        self._names = names
        self._guards = send_guards
        self._router = router
        self._host = hub_link.enrolment.host
        self._unsent: dict[str, _Unsent] = {}
        self._by_key: dict[tuple[str | None, str | None], _Unsent] = {}
        self._at_request_limit: set[str | None] = set()
        self.problems: list[str] = []
        same_host = {message.id: message for message in router.same_host_messages()}
        for item in outbox.stored():
            if isinstance(item.frame, wire.Send):
                self._resume(item.frame, item, same_host.get(item.frame.id))

    def __len__(self) -> int:
        return len(self._unsent)

    def unsent(self, id: str) -> wire.Send | None:
        """Gives the message with this id, if the hub has yet to acknowledge it."""
        return self._unsent[id].frame if id in self._unsent else None

    async def send(self, sender: LocalAgent | None, arguments: dict[str, Any], files: str = "") -> dict[str, Any]:
        """Sends as `sender`, or as the operator if that is None. `files` is kept with the key, for a retry.

        The arguments are checked already.
        """
        to = parse_address(arguments["to"])
        is_local = to.host == self._host or (to.is_bare and sender is not None)
        neighbour = self._names.resolve(to.name) if is_local else None
        guards.check_request(to, arguments["expect_reply_seconds"], arguments["wake"])
        now = datetime.now(UTC)
        frame = wire.Send(
            id=new_id("tx"),
            sender=f"{sender.name}@{self._host}" if sender else OPERATOR,
            agent_id=sender.id if sender else wire.OPERATOR_ID,
            to=f"{neighbour.name}@{self._host}" if neighbour else str(to),
            body=arguments["message"],
            ts=timestamp(now),
            reply_to=arguments["reply_to"],
            message_id=arguments["message_id"] or new_key(time.time()),
            attachments=list(arguments["attachments"]),
            expect_reply_seconds=arguments["expect_reply_seconds"],
            reply_by=self._deadline(now, arguments["expect_reply_seconds"]),
            final=arguments["final"],
            wake=arguments["wake"],
        )
        earlier = self._sent_log.first_try(frame) if arguments["message_id"] else None
        if first := self._by_key.get((frame.agent_id, frame.message_id)):
            being_written = FirstTry(first.frame.id, first.frame.to, content_digest(first.frame))
            self._check_retry(frame, to, earlier or being_written)
            if first.state in _CALLER_WAITS:
                return await _owe_answer(first)
            return _result(first.frame, "spooled", neighbour)
        if earlier:
            self._check_retry(frame, to, earlier)
            frame.id = earlier.id
            if not to.is_bare:
                frame.to = str(to)  # The neighbour's present name may be another's by the time the hub hears of this.
            elif not neighbour:
                frame.to = earlier.to
            if frame.id in self._unsent:
                return _result(frame, "spooled", neighbour)
            return await _owe_answer(self._spool_again(frame, neighbour))

        self._admit(frame, sender, neighbour, to)
        return await _owe_answer(self._spool_it(frame, neighbour, to, files))

    def acknowledged(self, ack: wire.SendAck) -> None:
        if not (unsent := self._unsent.get(ack.id)):
            return
        self._finish(unsent)
        frame = unsent.frame
        if ack.at_request_limit:
            self._at_request_limit.add(frame.agent_id)
        elif frame.reply_by:
            self._at_request_limit.discard(frame.agent_id)
        is_corrected = bool(ack.first_id) or (ack.to or frame.to) != frame.to
        if is_corrected:
            if ack.first_id:
                self._withdraw_same_host(unsent)
            frame.id = ack.first_id or frame.id
            frame.to = ack.to or frame.to
            self._sent_log.correct(frame)
        result = _result(frame, "committed", unsent.neighbour)
        result["recipient_status"] = result["recipient_status"] or ack.recipient_status
        if ack.recipient_note and not unsent.neighbour:
            result["recipient_note"] = ack.recipient_note
        if "recipients" in result:
            result["recipients"] = ack.recipients
        if is_corrected:
            # A retry reads the spool, and must find the id and address that this answer gives.
            self._spool.write([], lambda failure: _answer(unsent, result))
        else:
            _answer(unsent, result)

    def rejected(self, nak: wire.SendNak) -> None:
        if not (unsent := self._unsent.get(nak.id)):
            return
        if nak.dead:
            self._withdraw_same_host(unsent)
            _answer_spooled(unsent)
            self._finish(unsent)
        elif nak.code == "id_conflict":
            self._change_id(unsent)
        elif _can_be_taken_back(unsent):
            self._withdraw(unsent, TransitError(nak.code, nak.error or f"The hub refused it ({nak.code})."))
        elif unsent.state is not _State.REJECTED:
            _mark_rejected(unsent, nak.code)
            self._outbox.send_again(unsent.item)
        else:
            unsent.state = _State.STUCK
            self._outbox.stop_waiting(unsent.item.position)
            self.problems.append(f"The hub will not take {nak.id} ({nak.code}); it stays in the spool.")
            logger.error("%s", self.problems[-1])

    def link_up(self) -> None:
        # The receipt of a message that took the short cut may have been lost with the last link, or in a crash.
        for unsent in self._unsent.values():
            is_injected = not unsent.same_host or unsent.same_host.is_injected
            if unsent.frame.to_agent_id and is_injected:
                self._outbox.add(wire.DeliverAck(unsent.frame.id, agent_id=unsent.frame.to_agent_id, redelivery=0))

    def link_down(self) -> None:
        for unsent in self._unsent.values():
            _answer_spooled(unsent)
        for neighbour in {unsent.neighbour for unsent in self._unsent.values() if unsent.neighbour}:
            self._router.offer(neighbour)

    def _resume(self, frame: wire.Send, item: Item, same_host: SameHostMessage | None) -> None:
        """Takes up a message that an earlier run of the daemon left in the spool."""
        frame.spooled = True
        if frame.sender != OPERATOR:
            # The machine may have been enrolled again, under another name.
            frame.sender = f"{frame.sender.partition('@')[0]}@{self._host}"
        if same_host:
            same_host.is_at_hub = False
            same_host.send = frame if frame.to_agent_id else None
            same_host.wake, same_host.wake_limit = frame.wake, self._guards.wake_limit_for(frame)
        self._track(_Unsent(frame, item, _State.REJECTED if frame.refused else _State.SPOOLED, same_host=same_host))

    def _deadline(self, now: datetime, seconds: int | None) -> str | None:
        """The hub's clock decides when a request expires."""
        if not seconds:
            return None
        return timestamp(now + timedelta(seconds=seconds - self._hub_link.seconds_ahead_of_hub))

    def _check_retry(self, retry: wire.Send, typed: Address, earlier: FirstTry) -> None:
        first = parse_address(earlier.to)
        neighbour = self._names.resolve(first.name) if first.host == self._host else None
        same_recipient = (
            earlier.typed == str(typed)
            or earlier.to in (retry.to, str(typed))
            or (neighbour and retry.to == f"{neighbour.name}@{self._host}")
            or ((typed.is_bare or first.is_bare) and (typed.name, typed.is_room) == (first.name, first.is_room))
        )
        if not same_recipient or earlier.digest != content_digest(retry):
            raise guards.idempotency_conflict(retry.message_id or "")

    def _admit(self, frame: wire.Send, sender: LocalAgent | None, neighbour: LocalAgent | None, to: Address) -> None:
        if not self._hub_link.connected and to.is_bare and not neighbour:
            raise self._hub_link.unavailable()
        self._check_room()
        if sender:
            self._guards.admit(sender, neighbour, frame.to, frame.body)

    def _check_room(self) -> None:
        if self._hub_link.is_barred:
            raise self._hub_link.unavailable()
        if len(self._unsent) >= limits.SPOOL_MESSAGES:
            message = f"{limits.SPOOL_MESSAGES:,} messages are waiting for the hub; retry once it is back."
            raise TransitError("spool_full", message)

    def _spool_it(self, frame: wire.Send, neighbour: LocalAgent | None, typed: Address, files: str) -> _Unsent:
        assert frame.agent_id and frame.message_id
        # Only the hub can vouch for attachments and count open requests, so such a message goes the long way.
        needs_hub = frame.attachments or (frame.reply_by and frame.agent_id in self._at_request_limit)
        frame.to_agent_id = neighbour.id if neighbour and not needs_hub else None
        awaited_by = neighbour.id if neighbour else None
        row = self._sent_log.row(frame, str(typed), files, self._outbox.next_position(), awaited_by)
        item = self._outbox.add_send(frame, [row], functools.partial(self._written, frame.id))
        unsent = _Unsent(frame, item, _State.WRITING, neighbour)
        if neighbour:
            unsent.same_host = SameHostMessage(
                frame.id,
                frame.agent_id,
                frame.message_id,
                wake=frame.wake,
                wake_limit=self._guards.wake_limit_for(frame),
            )
            self._router.expect(neighbour, unsent.same_host)
        self._track(unsent)
        return unsent

    def _spool_again(self, retry: wire.Send, neighbour: LocalAgent | None) -> _Unsent:
        """Sends a retry up under its first id. The hub had the message, but may have been restored since."""
        self._check_room()
        item = self._outbox.add_send(retry, [], functools.partial(self._written, retry.id))
        unsent = _Unsent(retry, item, _State.WRITING, neighbour)
        self._track(unsent)
        return unsent

    def _written(self, id: str, failure: TransitError | None) -> None:
        unsent = self._unsent[id]
        if failure:
            self._withdraw_same_host(unsent)
            self._untrack(unsent)
            _answer(unsent, failure)
            return
        unsent.state = _State.WAITING
        if unsent.same_host and unsent.neighbour and unsent.frame.to_agent_id:
            unsent.same_host.send = unsent.frame
            self._router.offer(unsent.neighbour)
        if self._hub_link.connected:
            unsent.timer = asyncio.get_running_loop().call_later(limits.SEND_TIMEOUT_SECONDS, self._strand, unsent)
        else:
            self._strand(unsent)

    def _strand(self, unsent: _Unsent) -> None:
        """Stops waiting for the hub. A same-host message that was left to it may take the short cut after all."""
        _answer_spooled(unsent)
        if unsent.neighbour:
            self._router.offer(unsent.neighbour)

    def _withdraw(self, unsent: _Unsent, error: TransitError) -> None:
        """Takes a rejected message off the disk before its caller is told, since a failed call changes nothing."""
        frame = unsent.frame
        unsent.state = _State.WITHDRAWING
        self._withdraw_same_host(unsent)
        del self._unsent[frame.id]
        self._guards.refund(frame.agent_id)
        self._outbox.answered(unsent.item.position)
        self._sent_log.free(frame)

        def withdrawn(failure: TransitError | None) -> None:
            del self._by_key[frame.agent_id, frame.message_id]
            _answer(unsent, error)

        self._spool.write([], withdrawn)

    def _change_id(self, unsent: _Unsent) -> None:
        """Sends the message again under a new id. If anybody has seen the old one, it becomes a dead letter."""
        frame = unsent.frame
        self._withdraw_same_host(unsent)
        del self._unsent[frame.id]
        if not _can_be_taken_back(unsent):
            _mark_rejected(unsent, "id_conflict")
            frame.refused_id = frame.refused_id or frame.id
        frame.id = new_id("tx")
        frame.to_agent_id = None
        if unsent.state is not _State.REJECTED:
            self._sent_log.correct(frame)
        self._track(unsent)
        self._outbox.send_again(unsent.item)

    def _finish(self, unsent: _Unsent) -> None:
        """Lets go of a message that the hub has recorded."""
        self._untrack(unsent)
        self._outbox.answered(unsent.item.position)
        if unsent.same_host:
            unsent.same_host.reach_hub()

    def _track(self, unsent: _Unsent) -> None:
        self._unsent[unsent.frame.id] = unsent
        self._by_key[unsent.frame.agent_id, unsent.frame.message_id] = unsent

    def _untrack(self, unsent: _Unsent) -> None:
        del self._unsent[unsent.frame.id]
        self._by_key.pop((unsent.frame.agent_id, unsent.frame.message_id), None)

    def _withdraw_same_host(self, unsent: _Unsent) -> None:
        if unsent.same_host:
            self._router.withdraw(unsent.same_host.id)


def _can_be_taken_back(unsent: _Unsent) -> bool:
    """Says whether neither the caller nor the recipient has heard of the message yet."""
    return unsent.state is _State.WAITING and not unsent.frame.offered


def _mark_rejected(unsent: _Unsent, code: str) -> None:
    """Asks the hub to record a dead letter, since the message can no longer be taken back."""
    _answer_spooled(unsent)
    unsent.state = _State.REJECTED
    unsent.frame.refused = code


def _result(frame: wire.Send, status: str, neighbour: LocalAgent | None) -> dict[str, Any]:
    note = note_on_recipient(neighbour) if neighbour else None
    result = {
        "id": frame.id,
        "to": frame.to,
        "status": status,
        "recipient_status": neighbour.status if neighbour else None,
        "message_id": frame.message_id,
    }
    if frame.to.startswith("#"):
        result["recipients"] = None
    return result | ({"recipient_note": note} if note else {})


def _owe_answer(unsent: _Unsent) -> asyncio.Future[dict[str, Any]]:
    unsent.answers.append(asyncio.get_running_loop().create_future())
    return unsent.answers[-1]


def _answer(unsent: _Unsent, outcome: dict[str, Any] | TransitError) -> None:
    if unsent.timer:
        unsent.timer.cancel()
    for answer in unsent.answers:
        settle(answer, outcome)
    unsent.answers.clear()


def _answer_spooled(unsent: _Unsent) -> None:
    """Tells a caller that is still waiting for the hub that the message is safe on this host."""
    if unsent.state is _State.WAITING:
        unsent.state = _State.SPOOLED
        unsent.frame.spooled = True
        _answer(unsent, _result(unsent.frame, "spooled", unsent.neighbour))
