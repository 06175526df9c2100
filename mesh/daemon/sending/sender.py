"""`send_message` on a host: judge it, spool it, and answer when the hub has it or is slow to say so."""

import asyncio
import functools
import logging
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from mesh.daemon.delivery.router import Awaited, DeliveryRouter
from mesh.daemon.hub_link import HubLink
from mesh.daemon.sending.guards import SendGuards
from mesh.daemon.sessions.model import LocalAgent
from mesh.daemon.sessions.names import Names
from mesh.daemon.spool.database import Spool
from mesh.daemon.spool.outbox import Item, Outbox
from mesh.daemon.spool.sent_log import SentLog, digest_of
from mesh.protocol import guards, limits, wire
from mesh.protocol.addresses import OPERATOR, Address, parse_address
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_id, new_key, timestamp
from mesh.runtime.tasks import settle

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Unsent:
    """A message that the hub has not acknowledged."""

    frame: wire.Send
    item: Item
    awaited: Awaited | None = None
    neighbour: LocalAgent | None = None
    answers: list[asyncio.Future[dict[str, Any]]] = field(default_factory=list)  # owed to its sender and any retries
    timer: asyncio.TimerHandle | None = None


class Sender:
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
        self._spool, self._outbox, self._hub_link = spool, outbox, hub_link
        self._names, self._guards, self._router = names, send_guards, router
        self._host, self._sent_log = hub_link.enrolment.host, sent_log
        self._unsent: dict[str, _Unsent] = {}
        self._by_key: dict[tuple[str | None, str | None], _Unsent] = {}
        self.problems: list[str] = []
        for item in list(outbox.stored()):
            if isinstance(item.frame, wire.Send):
                self._resume(item.frame, item)

    def __len__(self) -> int:
        return len(self._unsent)

    async def send(self, sender: LocalAgent | None, arguments: dict[str, Any]) -> dict[str, Any]:
        """`arguments` are checked already. Without a sender, it is the operator's."""
        to = parse_address(arguments["to"])
        is_local = to.host == self._host or (to.is_bare and sender is not None)
        neighbour = self._names.resolve(to.name) if is_local else None
        frame = wire.Send(
            id=new_id("tx"),
            sender=f"{sender.name}@{self._host}" if sender else OPERATOR,
            agent_id=sender.id if sender else wire.OPERATOR_ID,
            to=f"{neighbour.name}@{self._host}" if neighbour else str(to),
            body=arguments["message"],
            ts=timestamp(datetime.now(UTC)),
            reply_to=arguments["reply_to"],
            message_id=arguments["message_id"] or new_key(time.time()),
            attachments=list(arguments["attachments"]),
        )
        if first := self._by_key.get((frame.agent_id, frame.message_id)):
            self._check_retry(frame, to, first.frame.to, digest_of(first.frame))
            return await _owe_answer(first) if first.answers else _result(first.frame, "spooled", neighbour)
        if arguments["message_id"] and (earlier := self._sent_log.first_try(frame)):
            self._check_retry(frame, to, earlier.to, earlier.digest)
            frame.id, frame.to = earlier.id, frame.to if neighbour or not to.is_bare else earlier.to
            return _result(frame, "spooled" if frame.id in self._unsent else "committed", neighbour)

        self._admit(frame, sender, neighbour, to)
        return await _owe_answer(self._spool_it(frame, neighbour))

    def acknowledged(self, ack: wire.SendAck) -> None:
        if not (unsent := self._forget(ack.id)):
            return
        frame = unsent.frame
        self._outbox.answered(unsent.item.position)
        corrected = ack.first_id or (ack.to and ack.to != frame.to)
        if corrected:
            if ack.first_id:
                self._stop_awaiting(frame.id)
            frame.id, frame.to = ack.first_id or frame.id, ack.to or frame.to
            self._sent_log.correct(frame)
        result = _result(frame, "committed", unsent.neighbour)
        result["recipient_status"] = result["recipient_status"] or ack.recipient_status
        if corrected:  # a retry reads the spool, and must find the id and address that this answer gives
            self._spool.write([], lambda failure: _answer(unsent, result))
        else:
            _answer(unsent, result)

    def rejected(self, nak: wire.SendNak) -> None:
        if not (unsent := self._unsent.get(nak.id)):
            return
        if nak.dead:
            self._stop_awaiting(nak.id)
            self._forget(nak.id)
            self._outbox.answered(unsent.item.position)
        elif nak.code == "id_conflict":
            self._change_id(unsent)
        elif unsent.answers and not unsent.frame.offered:
            self._withdraw(unsent, TransitError(nak.code, nak.error or f"The hub refused it ({nak.code})."))
        elif not unsent.frame.refused:
            # The sender has been told that it is safe, so the hub must record it as a dead letter.
            _answer(unsent, _result(unsent.frame, "spooled", unsent.neighbour))
            unsent.frame.refused, unsent.frame.spooled = nak.code, True
            self._outbox.send_again(unsent.item)
        else:
            self._outbox.stop_waiting(unsent.item.position)
            self.problems.append(f"The hub will not take {nak.id} ({nak.code}); it stays in the spool.")
            logger.error("%s", self.problems[-1])

    def link_up(self) -> None:
        # The receipt of a message that took the short cut may have been lost with the last link, or in a crash.
        for unsent in self._unsent.values():
            frame, refused = unsent.frame, unsent.awaited and unsent.awaited.refused
            if frame.to_agent_id and not refused and not self._router.awaited(frame.id):
                self._outbox.add(wire.DeliverAck(frame.id, agent_id=frame.to_agent_id, redelivery=0))

    def link_down(self) -> None:
        for unsent in self._unsent.values():
            if unsent.item.committed:
                _answer_spooled(unsent)

    def _resume(self, frame: wire.Send, item: Item) -> None:
        frame.spooled = True
        if frame.sender != OPERATOR:  # the machine may have been enrolled again, under another name
            frame.sender = f"{frame.sender.partition('@')[0]}@{self._host}"
        unsent = self._unsent[frame.id] = self._by_key[frame.agent_id, frame.message_id] = _Unsent(frame, item)
        if found := self._router.awaited(frame.id):
            unsent.awaited = found[1]
            unsent.awaited.frame, unsent.awaited.at_hub = frame if frame.to_agent_id else None, False

    def _check_retry(self, retry: wire.Send, typed: Address, first_to: str, first_digest: str) -> None:
        first = parse_address(first_to)
        neighbour = self._names.resolve(first.name) if first.host == self._host else None
        same_recipient = (
            first_to in (retry.to, str(typed))
            or (neighbour and retry.to == f"{neighbour.name}@{self._host}")
            or ((typed.is_bare or first.is_bare) and (typed.name, typed.is_room) == (first.name, first.is_room))
        )
        if not same_recipient or first_digest != digest_of(retry):
            raise guards.idempotency_conflict(retry.message_id or "")

    def _admit(self, frame: wire.Send, sender: LocalAgent | None, neighbour: LocalAgent | None, to: Address) -> None:
        if self._hub_link.revoked or (not self._hub_link.connected and to.is_bare and not neighbour):
            raise self._hub_link.unavailable()
        if len(self._unsent) >= limits.SPOOL_MESSAGES:
            message = f"{limits.SPOOL_MESSAGES:,} messages are waiting for the hub; retry once it is back."
            raise TransitError("spool_full", message)
        if sender:
            self._guards.admit(sender, neighbour, frame.to, frame.body)

    def _spool_it(self, frame: wire.Send, neighbour: LocalAgent | None) -> _Unsent:
        assert frame.agent_id and frame.message_id
        # Only the hub can vouch for attachments, so such a message goes the long way.
        frame.to_agent_id = neighbour.id if neighbour and not frame.attachments else None
        row = self._sent_log.row(frame, self._outbox.next_position(), neighbour.id if neighbour else None)
        item = self._outbox.add_send(frame, [row], functools.partial(self._committed, frame.id))
        unsent = _Unsent(frame, item, neighbour=neighbour)
        if neighbour:
            unsent.awaited = Awaited(frame.agent_id, frame.message_id)
            self._router.expect(neighbour.id, frame.id, unsent.awaited)
        self._unsent[frame.id] = self._by_key[frame.agent_id, frame.message_id] = unsent
        return unsent

    def _committed(self, id: str, failure: TransitError | None) -> None:
        unsent = self._unsent[id]
        if failure:
            self._stop_awaiting(id)
            self._forget(id)
            _answer(unsent, failure)
            return
        if unsent.awaited and unsent.neighbour and unsent.frame.to_agent_id:
            unsent.awaited.frame = unsent.frame
            self._router.offer(unsent.neighbour)
        if self._hub_link.connected:
            unsent.timer = asyncio.get_running_loop().call_later(limits.SEND_TIMEOUT_SECONDS, _answer_spooled, unsent)
        else:
            _answer_spooled(unsent)

    def _withdraw(self, unsent: _Unsent, error: TransitError) -> None:
        """A refused call changes nothing, so the message leaves the disk before its sender hears of the refusal."""
        frame, position = unsent.frame, unsent.item.position
        if unsent.timer:
            unsent.timer.cancel()
        self._stop_awaiting(frame.id)
        del self._unsent[frame.id]
        self._guards.refund(frame.agent_id)
        self._outbox.answered(position)
        self._sent_log.free(frame)

        def withdrawn(failure: TransitError | None) -> None:
            del self._by_key[frame.agent_id, frame.message_id]
            _answer(unsent, error)

        self._spool.write([], withdrawn)

    def _change_id(self, unsent: _Unsent) -> None:
        frame = unsent.frame
        self._stop_awaiting(frame.id)
        del self._unsent[frame.id]
        if frame.spooled or frame.offered:  # somebody has seen the id
            _answer_spooled(unsent)
            frame.refused, frame.refused_id, frame.spooled = "id_conflict", frame.refused_id or frame.id, True
        frame.id, frame.to_agent_id = new_id("tx"), None
        if not frame.refused:
            self._sent_log.correct(frame)
        self._unsent[frame.id] = unsent
        self._outbox.send_again(unsent.item)

    def _forget(self, id: str) -> _Unsent | None:
        if unsent := self._unsent.pop(id, None):
            self._by_key.pop((unsent.frame.agent_id, unsent.frame.message_id), None)
            if unsent.awaited:
                unsent.awaited.frame, unsent.awaited.at_hub = None, True
        return unsent

    def _stop_awaiting(self, id: str) -> None:
        if found := self._router.awaited(id):
            self._router.no_longer_awaited(found[0], id)


def _result(frame: wire.Send, status: str, neighbour: LocalAgent | None) -> dict[str, Any]:
    return {
        "id": frame.id,
        "to": frame.to,
        "status": status,
        "recipient_status": neighbour and neighbour.status,
        "message_id": frame.message_id,
    }


def _owe_answer(unsent: _Unsent) -> asyncio.Future[dict[str, Any]]:
    unsent.answers.append(asyncio.get_running_loop().create_future())
    return unsent.answers[-1]


def _answer(unsent: _Unsent, outcome: dict[str, Any] | TransitError) -> None:
    if unsent.timer:
        unsent.timer.cancel()
    for answer in unsent.answers:
        settle(answer, outcome)
    unsent.answers, unsent.timer = [], None


def _answer_spooled(unsent: _Unsent) -> None:
    unsent.frame.spooled = True
    _answer(unsent, _result(unsent.frame, "spooled", unsent.neighbour))
