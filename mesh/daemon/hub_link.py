"""The daemon's end of `transit-wire/1`: a WebSocket to the hub that is made again whenever it is lost."""

import asyncio
import contextlib
import itertools
import logging
import os
import random
import re
import ssl
import time
from datetime import datetime
from enum import Enum
from socket import gaierror
from typing import Any, NoReturn, Protocol

from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from mesh import __version__
from mesh.client.enrolment import Enrolment, find_enrolment
from mesh.client.folder import DataFolder
from mesh.daemon.link.connection import HubConnection
from mesh.daemon.link.progress import Progress
from mesh.daemon.spool.outbox import Outbox
from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import frames, wire
from mesh.protocol.text import label, one_line, quoted
from mesh.protocol.tools import TOOLS
from mesh.runtime.links import Pulse
from mesh.runtime.tasks import first_to_end, log_unexpected, settle

logger = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS = 0.2
_LONGEST_RETRY_SECONDS = 5.0
_EXPECTED_FAILURES = (OSError, WebSocketException, TransitError)
_REVOKED = "The hub has revoked this host; enrol it again with `transit enroll --force`."
_TWO_DAEMONS = "Two daemons run on copies of this host's data folder, as on a cloned machine"
_STANDING_BACK = f"{_TWO_DAEMONS}, and this one stands back; {wire.CURE_FOR_DUPLICATE}"
_TWIN_STANDS_BACK = f"{_TWO_DAEMONS}, and the other one stands back; {wire.CURE_FOR_DUPLICATE}"
_REPLACED = "A newer connection has taken this host's link; if that repeats, look for a copy of this data folder."


class LinkState(Enum):
    """Says whether the link is up, and if not, why. `status` gives the value as `link_state`."""

    CONNECTING = "connecting"  # the first try is not over
    CONNECTED = "connected"
    UNREACHABLE = "unreachable"
    UNTRUSTED = "untrusted"  # the certificate is not the one trusted at enrolment
    REJECTED = "rejected"  # the hub, or a proxy before it, turned the connection down
    REVOKED = "revoked"
    REPLACED = "replaced"  # a newer connection has taken the link, and the next try will show whose it is
    DUPLICATE = "duplicate"  # another daemon with this host's token has the link


class LinkEvents(Protocol):
    """Is told when the link comes and goes, and what the hub says."""

    def link_up(self, features: list[str]) -> None: ...
    def link_down(self) -> None: ...
    def hear(self, frame: frames.Frame) -> None: ...


class HubLink:
    """Keeps the connection to the hub up, sends the outbox over it, and matches calls with their results."""

    def __init__(self, folder: DataFolder, enrolment: Enrolment, outbox: Outbox, spawning: wire.Spawning) -> None:
        self._spawning = spawning
        self._folder = folder
        self._outbox = outbox
        self.enrolment = enrolment
        self.state = LinkState.CONNECTING
        self.error: str | None = None
        self.hub_version: str | None = None
        self.clock_skew_seconds: float | None = None
        self.first_try_over = asyncio.Event()
        self.progress = Progress(outbox.awaits_answers)
        self._pulse = Pulse()
        self._pinged = asyncio.Event()
        self._is_yielding = False
        self._twin_stands_back = False
        self._rids = itertools.count(1)
        self._calls: dict[int | str, asyncio.Future[dict[str, Any]]] = {}

    @property
    def connected(self) -> bool:
        return self.state is LinkState.CONNECTED

    @property
    def is_barred(self) -> bool:
        """Says whether this daemon gets no link until somebody acts, so that nothing should be spooled for one."""
        return self.state in (LinkState.REVOKED, LinkState.DUPLICATE)

    @property
    def is_duplicated(self) -> bool:
        return self.state is LinkState.DUPLICATE or self._twin_stands_back

    @property
    def seconds_ahead_of_hub(self) -> int:
        """Says how far this host's clock is ahead. A skew below a second may be only the link's delay."""
        return int(self.clock_skew_seconds or 0)

    def trouble(self) -> str | None:
        """Says what is wrong with a link that is up."""
        if self._twin_stands_back:
            return _TWIN_STANDS_BACK
        if seconds := self.progress.stalled_seconds():
            return (
                f"The link to {self.enrolment.url} is up, but has made no progress for {seconds} s; "
                "check that the network carries 32 kbit/s and large packets both ways, and see the hub's log."
            )
        return None

    async def run(self, events: LinkEvents) -> NoReturn:
        pause = _FIRST_RETRY_SECONDS
        while True:
            started = time.monotonic()
            try:
                await self._connect(events)
            except Exception as failure:
                was_connected = self.connected
                self._note(failure)
            self.first_try_over.set()
            lasted = time.monotonic() - started
            pause = min(1.6 * pause, _LONGEST_RETRY_SECONDS)
            if was_connected:
                self._disconnected(events)
                pause = _FIRST_RETRY_SECONDS if lasted > 1 else pause
            # Jitter keeps a hub that comes back from meeting all its hosts in the same instant.
            await asyncio.sleep(max(_FIRST_RETRY_SECONDS, pause - lasted) * random.uniform(0.5, 1))

    async def call(
        self, address: str, agent_id: str, method: str, params: dict[str, Any], extra_seconds: float = 0
    ) -> dict[str, Any]:
        """Asks the hub, as one of this host's agents. The call queues behind the spool, and so sees all of it."""
        if not self.connected:
            raise self.unavailable()
        rid = next(self._rids)
        answer = self._calls[rid] = asyncio.get_running_loop().create_future()
        self._outbox.add(wire.Rpc(rid, method, params, address, agent_id))
        try:
            await asyncio.wait([answer], timeout=limits.CALL_SECONDS + extra_seconds)
            if method in TOOLS and TOOLS[method].bulky:
                await self._wait_while_arriving(answer)
            if not answer.done():
                raise self.unavailable()
            return answer.result()
        finally:
            if self._calls.pop(rid, None) and self.connected:
                self._outbox.add(wire.RpcCancel(rid))

    def unavailable(self) -> TransitError:
        if self.state is LinkState.REVOKED:
            return TransitError("forbidden", _REVOKED)
        if self.state is LinkState.DUPLICATE:
            return TransitError("not_set_up", _STANDING_BACK)
        if self.state is LinkState.REPLACED:
            return TransitError("hub_unavailable", "A newer connection has taken this host's link; retry shortly.")
        if self.connected and self._outbox.awaits_answers():
            return TransitError("hub_unavailable", "This host's unsent messages are still going up; retry shortly.")
        return TransitError("hub_unavailable", f"The hub at {self.enrolment.url} does not answer; retry shortly.")

    async def _wait_while_arriving(self, answer: asyncio.Future[dict[str, Any]]) -> None:
        """Waits longer while a frame is coming in, since that may be the answer on a slow link."""
        for _ in range(limits.SLOW_ANSWER_SECONDS):
            if answer.done() or not self._pulse.is_arriving():
                return
            await asyncio.wait([answer], timeout=1)

    async def _connect(self, events: LinkEvents) -> NoReturn:
        latest = find_enrolment(self._folder)
        if latest and latest.host == self.enrolment.host:
            self.enrolment = latest
        async with connect(
            self.enrolment.url.replace("http", "ws", 1) + wire.PATH,
            additional_headers={"Authorization": f"Bearer {self.enrolment.device_token}"},
            ssl=self.enrolment.tls(),
            proxy=None,
            compression=None,
            max_size=2 * limits.FRAME_BYTES,
            open_timeout=_LONGEST_RETRY_SECONDS,
            ping_interval=None,  # Its pings would time out behind a large frame.
            close_timeout=1,
            create_connection=HubConnection,
        ) as socket:
            assert isinstance(socket, HubConnection)
            self._pulse = socket.pulse
            socket.on_arrival = self.progress.crossed
            hello = wire.Hello(
                wire.PROTO, __version__, self.enrolment.host, wire.FEATURES, self._is_yielding, self._spawning
            )
            await socket.send_now([hello])
            greeted = asyncio.Event()
            await first_to_end(
                self._keep_hearing(socket, greeted, events),
                self._keep_sending(socket, greeted),
                self._keep_alive(socket, greeted),
                _watch_for_silence(socket, greeted),
            )
            raise TimeoutError

    async def _keep_hearing(self, socket: HubConnection, greeted: asyncio.Event, events: LinkEvents) -> NoReturn:
        while True:
            for frame in wire.DOWN.decode(await socket.recv(decode=False)):
                if greeted.is_set() and isinstance(frame, frames.Ping):
                    self._pinged.set()
                elif greeted.is_set():
                    self._hear(frame, events)
                elif isinstance(frame, wire.HelloOk):
                    socket.batching = "batch" in frame.features
                    self._greeted(frame, events)
                    greeted.set()
                elif rejection := _rejection(frame):
                    raise rejection
                self.progress.heard(frame)

    async def _keep_sending(self, socket: HubConnection, greeted: asyncio.Event) -> NoReturn:
        await greeted.wait()
        while True:
            self._outbox.has_work.clear()
            await socket.send_now(self._outbox.take_receipts())
            taken = self._outbox.take()
            self.progress.sent()
            for data in frames.pack(taken, socket.batching):
                await socket.wait_for_room()
                await socket.send_now(self._outbox.take_receipts())
                await socket.send_counted(data)
            await self._outbox.has_work.wait()

    async def _keep_alive(self, socket: HubConnection, greeted: asyncio.Event) -> NoReturn:
        """Answers the hub's pings, also those that are late because they wait behind a large frame."""
        await greeted.wait()
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._pinged.wait(), limits.PING_SECONDS + 1)
            self._pinged.clear()
            await socket.send_now([frames.Pong()])

    def _greeted(self, hello: wire.HelloOk, events: LinkEvents) -> None:
        self.state = LinkState.CONNECTED
        self.error = None
        self._is_yielding = False
        self.hub_version = hello.hub_ver or None
        self.clock_skew_seconds = _clock_skew(hello.ts)
        self.progress.link_up()
        logger.info("Connected to %s as %s", self.enrolment.url, self.enrolment.host)
        events.link_up(hello.features)
        self.first_try_over.set()

    def _hear(self, frame: frames.Frame, events: LinkEvents) -> None:
        if isinstance(frame, wire.RpcResult):
            self._answer(frame.rid, TransitError.from_dict(frame.error) if frame.error else frame.result or {})
            return
        if isinstance(frame, frames.Malformed):
            logger.warning("A frame from the hub, of the type %s, cannot be read", quoted(frame.kind))
            if frame.kind == "rpc_result" and isinstance(rid := frame.fields.get("rid"), int):
                self._answer(rid, TransitError("internal", "The hub's answer cannot be read; compare the versions."))
            return
        if isinstance(frame, wire.Briefing):
            if frame.duplicated and not self._twin_stands_back:
                logger.warning("%s", _TWIN_STANDS_BACK)
            self._twin_stands_back = frame.duplicated
        try:
            events.hear(frame)
        except Exception as failure:
            log_unexpected(failure)

    def _answer(self, rid: int | str, outcome: dict[str, Any] | TransitError) -> None:
        if answer := self._calls.pop(rid, None):
            settle(answer, outcome)

    def _disconnected(self, events: LinkEvents) -> None:
        self.progress.link_down()
        self._twin_stands_back = False
        self._outbox.rewind(lambda frame: isinstance(frame, wire.DeliverAck | wire.DeliverNak | wire.LoopStopped))
        calls, self._calls = self._calls, {}
        for answer in calls.values():
            settle(answer, self.unavailable())
        events.link_down()

    def _note(self, failure: Exception) -> None:
        if self.state is LinkState.REVOKED:
            return  # No other cause matters until the hub takes this host again.
        self.state, error = _explain(failure, self.enrolment.url)
        self._is_yielding |= self.state is LinkState.REPLACED
        if error != self.error:
            if not isinstance(failure, _EXPECTED_FAILURES):
                log_unexpected(failure)
            logger.warning("%s", error)
        self.error = error


async def _watch_for_silence(socket: HubConnection, greeted: asyncio.Event) -> None:
    await first_to_end(greeted.wait(), socket.pulse.silence(_LONGEST_RETRY_SECONDS))
    if greeted.is_set():
        await socket.pulse.silence(limits.SILENCE_SECONDS)


def _rejection(frame: frames.Frame) -> TransitError | None:
    """Gives the reason why the answer to a hello opens no link."""
    if isinstance(frame, wire.HelloErr):
        return TransitError(frame.code, one_line(label(frame.error or f"The hub refused us ({frame.code}).")))
    if isinstance(frame, frames.Malformed) and frame.kind in ("hello_ok", "hello_err"):
        return TransitError("internal", "The hub's greeting cannot be read; check the hub and any proxy before it.")
    return None


def _clock_skew(hubs_time: str) -> float | None:
    try:
        return round(time.time() - datetime.fromisoformat(hubs_time).timestamp(), 3)
    except (ValueError, OverflowError, OSError):
        return None


def _explain(failure: Exception, url: str) -> tuple[LinkState, str]:
    close_code = failure.rcvd.code if isinstance(failure, ConnectionClosed) and failure.rcvd else None
    if close_code == wire.CLOSE_REVOKED:
        return LinkState.REVOKED, _REVOKED
    if close_code == wire.CLOSE_REPLACED:
        return LinkState.REPLACED, _REPLACED
    if isinstance(failure, TransitError) and failure.code == wire.DUPLICATE:
        return LinkState.DUPLICATE, _STANDING_BACK
    if isinstance(failure, TransitError):
        return LinkState.REJECTED, failure.message
    if isinstance(failure, ssl.SSLCertVerificationError):
        error = f"The certificate of {url} is not the one trusted at enrolment; enrol again with `--force`."
        return LinkState.UNTRUSTED, error
    if isinstance(failure, InvalidStatus) and failure.response.status_code in (401, 403):
        error = f"{url} refuses this host's token, or is not known under that name; enrol again with `--force`."
        return LinkState.REJECTED, error
    if isinstance(failure, InvalidStatus):
        error = f"{url} answers {failure.response.status_code} to a WebSocket; check the hub and any proxy before it."
        return LinkState.REJECTED, error
    if not isinstance(failure, _EXPECTED_FAILURES):
        return LinkState.UNREACHABLE, "The link failed unexpectedly, and is being made again; see the daemon's log."
    reason = f" ({_systems_reason(failure)})" if isinstance(failure, OSError) else ""
    return LinkState.UNREACHABLE, f"The hub at {url} is out of reach{reason}; messages are spooled until it is back."


def _systems_reason(failure: OSError) -> str:
    """asyncio puts words of its own in place of the system's, and joins the errors of several addresses as text."""
    if isinstance(failure, gaierror | ssl.SSLError):  # Their numbers are not the system's.
        return str(failure.strerror)
    numbers = dict.fromkeys(re.findall(r"\[Errno (\d+)]", str(failure)))
    return ", ".join(os.strerror(int(number)) for number in numbers) or "no answer"
