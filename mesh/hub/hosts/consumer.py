"""The hub's end of `transit-wire/1`: one connection of one host's daemon."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

from django.utils import timezone

from mesh import __version__
from mesh.hub.app import hub
from mesh.hub.calls import CALLS_UNDER_WAY, call_tool, discard_uploads, turn_of, watch_inbox
from mesh.hub.hosts import upstream
from mesh.hub.hosts.answers import read_answer
from mesh.hub.hosts.authority import HostClaims
from mesh.hub.hosts.downlink import SOCKET, Downlink, Socket
from mesh.hub.hosts.naming import Naming
from mesh.hub.hosts.operator import OperatorCalls
from mesh.hub.hosts.push import Dispatcher
from mesh.hub.http.asgi import bearer_token
from mesh.hub.writer import REPLACED, Stream, Work
from mesh.ledger.agents import directory
from mesh.ledger.agents.callers import OPERATOR_CALLER, Caller
from mesh.ledger.db import wakeups
from mesh.ledger.delivery import due, overlaps
from mesh.ledger.delivery.receipts import Receipt
from mesh.ledger.membership import clones, hosts, presence
from mesh.ledger.messaging import loop_guard
from mesh.ledger.messaging.sending import Rejection, Sent
from mesh.ledger.spawning import host_calls
from mesh.ledger.spawning.agents import record_answer
from mesh.models import Agent, Host
from mesh.protocol import limits
from mesh.protocol.arguments import Argument
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.ids import new_id, parse_id, timestamp
from mesh.protocol.sockets import broken_json, frames, wire
from mesh.protocol.tools import find_tool
from mesh.runtime.consumer import FrameConsumer
from mesh.runtime.links import Pulse

_UNCOMMITTED_FRAMES = 30_000
_IDS = Argument("ids", "array", required=True, parse=parse_id)
_KNOWN_IDS = Argument("known", "array")
_QUERY = Argument("query")
_ATTACHMENT_IDS = Argument("ids", "array", required=True)


class HostConsumer(FrameConsumer):
    vocabulary = wire.UP
    calls_at_once = limits.CALLS_PER_HOST
    connected: ClassVar[dict[str, "HostConsumer"]] = {}
    _last_pulses: ClassVar[dict[int, Pulse]] = {}  # of each host's latest link to this process

    def __init__(self) -> None:
        super().__init__()
        self.link = new_id("link")
        self._stream = Stream()
        self._uncommitted = 0
        self._hello: wire.Hello | None = None
        self._dialect = upstream.Dialect()

    async def connect(self) -> None:
        self._socket: Socket = self.scope[SOCKET]
        self._downlink = Downlink(self._socket, self.emit)
        self.dispatcher = Dispatcher(self._downlink.push)
        try:
            host = await hub.read(hosts.authenticate, bearer_token(self.scope))
        except TransitError:  # The database is away, and refusing the handshake would read as a wrong token.
            await self.accept()
            self.hang_up(wire.CLOSE_RETRY)
            return
        if not host:
            await self.close()
            self.closing = True
            return
        self._claims = HostClaims(host)
        self._operator = OperatorCalls(host.name)
        await self.accept()
        self.tasks.start(self._end_when_silent())
        if host.revoked_at:
            self.hang_up(wire.CLOSE_REVOKED)

    def closed(self) -> None:
        if self.connected.pop(self.link, None):
            self.dispatcher.close()
            hub.wakeups.unsubscribe(wakeups.HOSTS, self._claims.host.pk, self.brief)
            hub.writer.submit(functools.partial(presence.link_down, self.link), lambda outcome: None)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        data = bytes_data or (text_data or "").encode()
        if len(data) <= limits.FRAME_BYTES:
            await super().receive(bytes_data=data)
        elif self.link in self.connected:
            error = TransitError("body_too_large", "The frame is over 1 MiB; send less at a time.")
            self._refuse(broken_json.outer_members(data), error)

    def sent(self, size: int) -> None:
        self._downlink.sent(size)
        if self._downlink.pacer.bytes_on_the_way > limits.UNREAD_BYTES_PER_HOST:
            self.hang_up(wire.CLOSE_RETRY)

    def handle(self, frame: frames.Frame) -> None:
        is_hello = isinstance(frame, wire.Hello) or (isinstance(frame, frames.Malformed) and frame.kind == "hello")
        if is_hello and self._hello:
            return  # A link is introduced once.
        if not is_hello and self.link not in self.connected:
            return  # Nothing counts before the introduction.
        super().handle(frame)

    def brief(self, change: wakeups.Change | None = None) -> None:
        self._submit(functools.partial(presence.briefing, self._claims.host.pk), self._briefed)

    def on_hello(self, hello: wire.Hello) -> None:
        self._hello = hello
        self._dialect.note_hello(hello)
        if refusal := self._claims.refuse(hello):
            self._turn_away(refusal)
        elif hello.yielding:
            work = functools.partial(clones.must_stand_back, self._claims.host.pk)
            self._submit(work, functools.partial(self._admit_unless, hello))
        else:
            self._admit(hello)

    def on_pong(self, pong: frames.Pong) -> None:
        self._naming.pong()

    def on_census(self, part: wire.Census) -> None:
        self._naming.census(part)

    def on_corrections(self, part: wire.Corrections) -> None:
        self._naming.corrections(part)

    def on_names_told(self, frame: wire.NamesTold) -> None:
        self._naming.told()

    def on_roster(self, roster: wire.Roster) -> None:
        def recorded(agents: list[Agent | None] | TransitError) -> None:
            if not self.closing and not isinstance(agents, TransitError):
                self.dispatcher.follow(roster, agents)

        self._naming.roster(roster, recorded)

    def on_name(self, change: wire.Name) -> None:
        self._naming.change(change)

    def on_send(self, send: wire.Send) -> None:
        try:
            request = self._claims.outgoing(send)
        except TransitError as error:
            self._answer_send(send.id, error)
            return
        if send.offered and send.to_agent_id and (lane := self.dispatcher.lane(send.to_agent_id)):
            lane.already_offered(send.id, send.wake)
        self._submit(request, functools.partial(self._answer_send, send.id))

    def on_deliver_ack(self, ack: wire.DeliverAck) -> None:
        self._record(Receipt(self._claims.own_agent(ack.agent, ack.agent_id), ack.id, ack.redelivery))

    def on_deliver_nak(self, nak: wire.DeliverNak) -> None:
        recipient = self._claims.own_agent(nak.agent, nak.agent_id)
        self._record(Receipt(recipient, nak.id, refusal=nak.code, retryable=nak.retryable))

    def on_loop_stopped(self, loop: wire.LoopStopped) -> None:
        pair = [self._claims.own_agent("", uid) for uid in (loop.agent_id, loop.to_agent_id)]
        self._submit(functools.partial(loop_guard.note_stopped_loop, *pair))

    def on_edited(self, edited: wire.Edited) -> None:
        editor = self._claims.own_agent("", edited.agent_id)
        self._submit(functools.partial(overlaps.record_edits, editor, edited.files))

    def on_rpc(self, rpc: wire.Rpc) -> None:
        self._dialect.note_call(rpc)
        if upstream.is_its_call(rpc):
            call = upstream.UpstreamCall(rpc, self._claims.host.pk, self._call)
            self.serve_call(rpc.rid, call.answer, upstream.RpcResult)
        else:
            self.serve_call(rpc.rid, functools.partial(self._call, rpc), wire.RpcResult)

    def on_rpc_cancel(self, cancel: wire.RpcCancel) -> None:
        self.cancel_call(cancel.rid)

    def on_malformed(self, frame: frames.Malformed) -> None:
        self._refuse(frame.fields, invalid(f"The {frame.kind} frame is malformed: {frame.problem}."))

    def _refuse(self, fields: dict[str, Any], error: TransitError) -> None:
        """Answers a frame that cannot be used, if it is one that gets an answer."""
        match fields:
            case {"t": "hello"} if not self._hello:
                self._turn_away(wire.HelloErr(error.code, error.message))
            case {"t": "send", "id": str(id)}:
                self._answer_send(id[:80], error)
            case {"t": "rpc", "rid": int(rid) | str(rid)}:
                self.emit(wire.RpcResult(rid, error=error.as_dict()))
            case {"t": "name", "id": int(position)}:
                self.emit(wire.NameAck(position))

    def _turn_away(self, refusal: wire.HelloErr) -> None:
        self.emit(refusal)
        self.hang_up()

    def _admit_unless(self, hello: wire.Hello, must_stand_back: bool | TransitError) -> None:
        if must_stand_back is True:
            error = f"Another daemon is connected as {self._claims.host}; {wire.CURE_FOR_DUPLICATE}"
            self._turn_away(wire.HelloErr(wire.DUPLICATE, error))
        elif isinstance(must_stand_back, TransitError):
            self.hang_up(wire.CLOSE_RETRY)
        elif not self.closing:
            # Its answer must not wait behind its spool, or two daemons on slow links would evict each other for ever.
            self._ask_for_an_answer()
            self._admit(hello)

    def _admit(self, hello: wire.Hello) -> None:
        host = self._claims.host
        self.connected[self.link] = self
        hub.wakeups.subscribe(wakeups.HOSTS, host.pk, self.brief)
        if hub.relay:
            self._stream.link = (host.pk, self.link)
        self._features = set(hello.features)
        self.batching = "batch" in self._features
        self._naming = Naming(host, self.link, "census" in self._features, self._submit, self.emit)
        if "pacing" in self._features:
            self._socket.allow_slow_close(limits.SILENCE_SECONDS)  # The close code may wait behind other frames.
        self.emit(wire.HelloOk(host.uid, hosts.org(), self._offer_features(), __version__, timestamp(timezone.now())))
        link_up = functools.partial(
            presence.link_up, host.pk, self.link, hello.daemon_ver, self._features, hello.spawning
        )
        self._submit(link_up, lambda outcome: self._ask_for_an_answer())

    def _offer_features(self) -> list[str]:
        """A daemon without pacing sends batches of 1 MiB, and gives a slow link up before one has crossed it."""
        last_pulse = self._last_pulses.get(self._claims.host.pk)
        self._last_pulses[self._claims.host.pk] = self._socket.pulse
        if last_pulse and last_pulse.is_mid_frame and "pacing" not in self._features:
            return [feature for feature in wire.FEATURES if feature != "batch"]
        return wire.FEATURES

    def _ask_for_an_answer(self) -> None:
        self._socket.ping(lambda: self._submit(functools.partial(clones.note_answer, self.link)))

    async def _end_when_silent(self) -> None:
        await self._socket.pulse.silence(limits.SILENCE_SECONDS)
        await self._socket.pulse.silence(self._dialect.silence_seconds)  # Only by now has the hello told the dialect.
        self.hang_up(wire.CLOSE_SILENT)
        self.closed()  # A dead peer never completes the closing handshake.

    def _submit(self, work: Work, done: Callable[[Any], object] | None = None) -> None:
        def committed(outcome: Any) -> None:
            self._uncommitted -= 1
            if outcome is REPLACED:
                self.hang_up(wire.CLOSE_REPLACED)
            elif self._stream.failure and outcome is self._stream.failure:
                self.hang_up(wire.CLOSE_RETRY)  # The daemon keeps what has no answer, and sends it again in order.
            elif done:
                done(outcome)

        self._uncommitted += 1
        hub.writer.submit(work, committed, self._stream)
        if self._uncommitted > _UNCOMMITTED_FRAMES:
            self.hang_up(wire.CLOSE_RETRY)

    def _answer_send(self, id: str, outcome: Sent | Rejection | TransitError) -> None:
        if isinstance(outcome, Sent):
            first_id = outcome.id if outcome.id != id else None
            ack = wire.SendAck(id, outcome.to, outcome.recipient_status, first_id, outcome.is_at_request_limit)
            ack.recipient_note = outcome.recipient_note
            ack.recipients = outcome.recipients
            self.emit(ack)
        else:
            error, dead = outcome if isinstance(outcome, Rejection) else (outcome, False)
            self.emit(wire.SendNak(id, self._dialect.code_for(error), error.message, dead))

    def _record(self, receipt: Receipt) -> None:
        def recorded(outcome: object) -> None:
            if lane := self.dispatcher.lane(receipt.recipient.uid, receipt.recipient.address):
                lane.answered(receipt.id)

        self._submit(receipt, recorded)

    def _briefed(self, outcome: tuple[Host, wire.Briefing] | TransitError) -> None:
        if isinstance(outcome, TransitError):
            return
        host, briefing = outcome
        if host.revoked_at:
            self.hang_up(wire.CLOSE_REVOKED)
        elif host.link not in (self.link, None) or host.token_hash != self._claims.host.token_hash:
            self.hang_up(wire.CLOSE_REPLACED)
        elif host.link is None:  # Its lease has lapsed.
            self.hang_up(wire.CLOSE_RETRY)
        elif "briefing" in self._features:
            self.emit(briefing)
        if briefing.wants_names:
            self._naming.want_names()

    async def _call(self, rpc: wire.Rpc) -> dict[str, Any]:
        caller = self._claims.caller(rpc.agent, rpc.agent_id)
        with CALLS_UNDER_WAY.using(caller):
            return await self._call_as(caller, rpc)

    async def _call_as(self, caller: Caller, rpc: wire.Rpc) -> dict[str, Any]:
        await self._catch_up()  # A call sees everything that the daemon sent before it.
        if rpc.method == "still_queued":
            async with turn_of(caller):
                ids = await hub.read(due.still_queued, caller, _IDS.read(rpc.params.get("ids")))
            await self._downlink.flush()  # The answer tells the daemon that every earlier delivery has arrived.
            return {"ids": ids}
        if rpc.method == "watch_inbox":
            return {"ids": await watch_inbox(caller, _KNOWN_IDS.read(rpc.params.get("known")))}
        if rpc.method == "who":
            async with turn_of(caller):
                query = _QUERY.read(rpc.params.get("query"))
                return await hub.read(directory.list_for_host, self._claims.host.operator, query)
        if rpc.method == "take_calls":
            return {"calls": await hub.write(host_calls.take, self.link)}
        if rpc.method == "answer_call":
            answer = read_answer(rpc.params)
            await hub.write(record_answer, self._claims.host.pk, answer.id, answer.result, answer.error)
            return {}
        if rpc.method == "discard_uploads":
            await discard_uploads(caller, _ATTACHMENT_IDS.read(rpc.params.get("ids")))
            return {}
        if rpc.method in self._operator.methods and caller == OPERATOR_CALLER:
            return await self._operator.methods[rpc.method](rpc.params)
        tool = find_tool(rpc.method)
        result = await call_tool(caller, tool, rpc.params)
        if tool.changes_briefing:
            await self._catch_up()  # This sends the new briefing ahead of the answer.
        return result

    async def _catch_up(self) -> None:
        if self._uncommitted:
            await hub.write(lambda: None)
