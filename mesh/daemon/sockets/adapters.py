"""The daemon's end of `transit-agent/1`: one adapter, speaking for one session."""

import asyncio
import hmac
import secrets

from mesh.client.pins import pinned_name
from mesh.daemon.app import Daemon
from mesh.daemon.delivery.queue import DeliveryQueue
from mesh.daemon.sessions import caller
from mesh.daemon.sessions.model import Session
from mesh.daemon.sessions.registry import Arrival
from mesh.protocol import limits
from mesh.protocol.addresses import NAME
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.guards import RateLimiter
from mesh.protocol.sockets import agent as protocol
from mesh.protocol.sockets import frames, wire
from mesh.protocol.text import label
from mesh.runtime.consumer import FrameConsumer
from mesh.runtime.tasks import as_transit_error, every

_EXIT_SECONDS = 0.05  # a dying process closes its sockets a moment before it is gone
_STATUS_DELAY_SECONDS = 1


class AdapterConsumer(FrameConsumer):
    """Serves one adapter's connection: registers its session, and passes on its receipts and its status."""

    vocabulary = protocol.FROM_ADAPTER

    def __init__(self, daemon: Daemon) -> None:
        super().__init__()
        self._daemon = daemon
        self._session: Session | None = None
        self._adapter: _SocketAdapter | None = None
        self._capability = ""
        self._delayed_status: protocol.Status | None = None

    async def connect(self) -> None:
        self.scope["connection"].owes_answers = lambda: bool(self._adapter and not self._adapter.is_open)
        self.tasks.start(every(limits.PING_SECONDS, self._ping))

    def closed(self) -> None:
        self._let_go()
        asyncio.get_running_loop().call_later(_EXIT_SECONDS, self._daemon.registry.sweep)

    def handle(self, frame: frames.Frame) -> None:
        if not isinstance(frame, protocol.Signed) or self._is_genuine(frame):
            super().handle(frame)

    def on_malformed(self, frame: frames.Malformed) -> None:
        if frame.kind == "register":
            self.emit(protocol.RegisterErr("invalid_argument", f"The register frame is malformed: {frame.problem}."))

    def on_register(self, frame: protocol.Register) -> None:
        try:
            if not self._spend(self._daemon.allowances.registrations):
                raise TransitError("rate_limited", "This process registers sessions too often; retry in a moment.")
            arrival = self._arrival(frame)
            self._let_go()
            session, warning = self._daemon.registry.register(arrival)
        except Exception as failure:
            error = as_transit_error(failure)
            self.emit(protocol.RegisterErr(error.code, error.message))
            return
        assert session.agent
        agent = session.agent
        adapter = _SocketAdapter(self, session.harness, frame.features)
        self._session = session
        self._adapter = adapter
        self._capability = secrets.token_hex(16)
        if not session.pulls:
            self._daemon.registry.connect(session, adapter)
        self._daemon.tmux_panes.match_sessions()
        answer = protocol.Registered(
            agent.name, self._daemon.address(agent), agent.generation, self._capability, warning
        )
        # An address that has been handed out must outlive a crash.
        self._daemon.spool.write([], lambda failure: adapter.open(answer))

    def on_deliver_ack(self, ack: protocol.DeliverAck) -> None:
        if ack.persisted:
            self._queue().acknowledge(ack.id)

    def on_deliver_nak(self, nak: protocol.DeliverNak) -> None:
        assert self._adapter
        self._adapter.refusals_heard += 1
        self._queue().refuse(nak.id, nak.code, nak.retryable)

    def on_status(self, frame: protocol.Status) -> None:
        if delayed := self._delayed_status:
            frame.title = delayed.title if frame.title is None else frame.title
            self._delayed_status = frame
        elif self._spend(self._daemon.allowances.status_changes):
            self._report(frame)
        else:
            self._delayed_status = frame
            asyncio.get_running_loop().call_later(_STATUS_DELAY_SECONDS, self._report_delayed_status)

    def on_calling(self, frame: protocol.Calling) -> None:
        assert self._session
        caller.announce(self._session, frame.tool, frame.arguments)

    def on_edited(self, frame: protocol.Edited) -> None:
        assert self._session and self._session.agent
        self._daemon.edits.note(self._session.agent, frame.paths)

    def on_unregister(self, frame: protocol.Unregister) -> None:
        assert self._session
        self._daemon.registry.end(self._session)

    def _spend(self, limiter: RateLimiter) -> bool:
        """Counts one use against this client's rate, or says that there is none left."""
        now = asyncio.get_running_loop().time()
        if is_allowed := limiter.allows(self.scope["pid"], now):
            limiter.spend(self.scope["pid"], now)
        return is_allowed

    def _report(self, frame: protocol.Status) -> None:
        assert self._session
        self._daemon.registry.report(self._session, _status(frame.status), frame.title, frame.attention, frame.detail)

    def _report_delayed_status(self) -> None:
        if self._delayed_status:
            self._report(self._delayed_status)
        self._delayed_status = None

    def _arrival(self, frame: protocol.Register) -> Arrival:
        harness = frame.harness.strip().lower()
        if frame.proto != protocol.PROTO:
            raise TransitError("unsupported_proto", f"This daemon speaks transit-agent/{protocol.PROTO}; upgrade it.")
        if not NAME.fullmatch(harness) or len(harness) > protocol.HARNESS_LENGTH:
            raise invalid(f"harness must be a name of up to {protocol.HARNESS_LENGTH} letters, digits or hyphens.")
        ancestors = self._daemon.harnesses.ancestry(self.scope["pid"])
        depth = next((depth for depth, each in enumerate(ancestors) if each.process.pid == frame.pid), None)
        if depth is None:
            raise TransitError("forbidden", "pid must be the connecting process or an ancestor of the same user.")
        process, cwd = ancestors[depth].process, label(frame.cwd)
        replaced = self._daemon.registry.find(harness, frame.replaces)
        if replaced and process not in (replaced.process, replaced.last_process):
            replaced = None
        placeholder = self._daemon.tmux_panes.placeholder_in(process)
        is_shared = self._daemon.harnesses.is_shared_server(harness, process)
        arrival = Arrival(
            harness,
            frame.session_id,
            process,
            cwd,
            frame.title,
            _status(frame.status),
            asked_name=label(frame.name).strip().lower(),
            replaces=replaced or placeholder,
            pinned_name=pinned_name(self._daemon.folder, cwd) or "",
            attention=frame.attention,
            detail=frame.detail,
            pulls=protocol.PULLS in frame.features,
            ancestry=() if is_shared else tuple(each.process for each in ancestors[depth:]),
            placeholders=(placeholder,) if placeholder else (),
        )
        return self._daemon.panes.place(arrival, ancestors[depth + 1 :], label(frame.pane_id), ancestors[0].process)

    def _is_genuine(self, frame: protocol.Signed) -> bool:
        return bool(self._adapter) and hmac.compare_digest(frame.capability.encode(), self._capability.encode())

    def _queue(self) -> DeliveryQueue:
        assert self._session and self._session.agent
        return self._daemon.router.queue(self._session.agent)

    def _let_go(self) -> None:
        """Stops speaking for the session. The connection may go on to register another."""
        if self._session and self._adapter:
            self._adapter.released = True
            self._daemon.registry.disconnect(self._session, self._adapter)
        self._session = None
        self._adapter = None
        self._delayed_status = None

    async def _ping(self) -> None:
        if self._adapter:
            self.emit(frames.Ping())


class _SocketAdapter:
    """Carries one registration's deliveries to the adapter. None goes out ahead of `registered`."""

    def __init__(self, consumer: FrameConsumer, harness: str, features: list[str]) -> None:
        self._consumer = consumer
        self._counts_refusals = protocol.COUNTS_REFUSALS in features
        self.keeps_quiet = protocol.QUIET in features
        self.harness = harness
        self.released = False
        self.refusals_heard = 0
        self._held: list[frames.Frame] | None = []

    @property
    def is_open(self) -> bool:
        return self._held is None

    def open(self, answer: protocol.Registered) -> None:
        for frame in (answer, *(self._held or ())):
            self._consumer.emit(frame)
        self._held = None

    def push(self, delivery: wire.Deliver) -> None:
        frame = protocol.Deliver(delivery.id, delivery.envelope, delivery.redelivery)
        if self._counts_refusals:
            frame.refusals_heard = self.refusals_heard
        if self.keeps_quiet:
            frame.wake = delivery.wake
        if self._held is None:
            self._consumer.emit(frame)
        else:
            self._held.append(frame)

    def hang_up(self) -> None:
        if not self.released:
            self._consumer.hang_up()


def _status(reported: str) -> str:
    return "busy" if reported.strip().lower() in ("busy", "working") else "idle"
