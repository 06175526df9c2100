"""The daemon's end of `transit-wire/1`: a WebSocket to the hub that is made again whenever it is lost."""

import asyncio
import contextlib
import itertools
import logging
import random
import ssl
import time
from datetime import datetime
from enum import Enum
from typing import Any, NoReturn, Protocol

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from mesh import __version__
from mesh.client.enrolment import Enrolment, find_enrolment
from mesh.client.folder import DataFolder
from mesh.daemon.spool.outbox import Outbox
from mesh.protocol import frames, limits, wire
from mesh.protocol.errors import TransitError
from mesh.runtime.tasks import Tasks, log_unexpected, settle

logger = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS = 0.2
_LONGEST_RETRY_SECONDS = 5.0
_CALL_SECONDS = 30
_REVOKED = "The hub has revoked this host; enrol it again with `transit enroll --force`."


class LinkState(Enum):
    """Says whether the link is up, and if not, why. `status` gives the value as `link_state`."""

    CONNECTING = "connecting"  # the first try is not over
    CONNECTED = "connected"
    UNREACHABLE = "unreachable"
    UNTRUSTED = "untrusted"  # the certificate is not the one trusted at enrolment
    REJECTED = "rejected"  # the hub, or a proxy before it, turned the connection down
    REVOKED = "revoked"


class LinkEvents(Protocol):
    """Is told when the link comes and goes, and what the hub says."""

    def link_up(self) -> None: ...
    def link_down(self) -> None: ...
    def hear(self, frame: frames.Frame) -> None: ...


class HubLink:
    """Keeps the connection to the hub up, sends the outbox over it, and matches calls with their results."""

    def __init__(self, folder: DataFolder, enrolment: Enrolment, outbox: Outbox) -> None:
        self._folder = folder
        self._outbox = outbox
        self.enrolment = enrolment
        self.state = LinkState.CONNECTING
        self.error: str | None = None
        self.hub_version: str | None = None
        self.clock_skew_seconds: float | None = None
        self.first_try_over = asyncio.Event()
        self._rids = itertools.count(1)
        self._calls: dict[int | str, asyncio.Future[dict[str, Any]]] = {}

    @property
    def connected(self) -> bool:
        return self.state is LinkState.CONNECTED

    @property
    def revoked(self) -> bool:
        return self.state is LinkState.REVOKED

    async def run(self, events: LinkEvents) -> NoReturn:
        pause = _FIRST_RETRY_SECONDS
        while True:
            started = time.monotonic()
            try:
                await self._connect(events)
            except (OSError, WebSocketException, TransitError) as failure:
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
            async with asyncio.timeout(_CALL_SECONDS + extra_seconds):
                return await answer
        except TimeoutError:
            raise self.unavailable() from None
        finally:
            if self._calls.pop(rid, None) and self.connected:
                self._outbox.add(wire.RpcCancel(rid))

    def unavailable(self) -> TransitError:
        if self.revoked:
            return TransitError("forbidden", _REVOKED)
        return TransitError("hub_unavailable", f"The hub at {self.enrolment.url} does not answer; retry shortly.")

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
            ping_interval=limits.PING_SECONDS,
            ping_timeout=limits.SILENCE_SECONDS - limits.PING_SECONDS,
            close_timeout=1,
        ) as socket:
            hello = wire.Hello(wire.PROTO, __version__, self.enrolment.host, wire.FEATURES)
            await socket.send(frames.encode(hello), text=True)
            await self._converse(socket, events)

    async def _converse(self, socket: ClientConnection, events: LinkEvents) -> NoReturn:
        tasks = Tasks()
        try:
            while True:
                # The hub pings, so silence means a dead link even where a proxy answers the WebSocket's own pings.
                async with asyncio.timeout(limits.SILENCE_SECONDS if self.connected else _LONGEST_RETRY_SECONDS):
                    data = await socket.recv(decode=False)
                for frame in wire.DOWN.decode(data):
                    if isinstance(frame, wire.HelloErr):
                        raise TransitError("unauthorized", frame.error or f"The hub refused us ({frame.code}).")
                    if isinstance(frame, wire.HelloOk):
                        self._greeted(frame, events)
                        tasks.start(self._keep_sending(socket, "batch" in frame.features))
                    elif isinstance(frame, frames.Ping):
                        tasks.start(_pong(socket))
                    else:
                        self._hear(frame, events)
        finally:
            tasks.cancel()

    async def _keep_sending(self, socket: ClientConnection, batching: bool) -> None:
        with contextlib.suppress(ConnectionClosed):
            while True:
                self._outbox.has_work.clear()
                for data in frames.pack(self._outbox.take(), batching):
                    await socket.send(data, text=True)
                await self._outbox.has_work.wait()

    def _greeted(self, hello: wire.HelloOk, events: LinkEvents) -> None:
        self.state = LinkState.CONNECTED
        self.error = None
        self.hub_version = hello.hub_ver or None
        if hello.ts:
            self.clock_skew_seconds = round(time.time() - datetime.fromisoformat(hello.ts).timestamp(), 3)
        logger.info("Connected to %s as %s", self.enrolment.url, self.enrolment.host)
        events.link_up()
        self.first_try_over.set()

    def _hear(self, frame: frames.Frame, events: LinkEvents) -> None:
        if not isinstance(frame, wire.RpcResult):
            try:
                events.hear(frame)
            except Exception as failure:
                log_unexpected(failure)
        elif answer := self._calls.pop(frame.rid, None):
            settle(answer, TransitError.from_dict(frame.error) if frame.error else frame.result or {})

    def _disconnected(self, events: LinkEvents) -> None:
        self._outbox.rewind(lambda frame: isinstance(frame, wire.DeliverAck | wire.DeliverNak | wire.LoopStopped))
        calls, self._calls = self._calls, {}
        for answer in calls.values():
            settle(answer, self.unavailable())
        events.link_down()

    def _note(self, failure: Exception) -> None:
        if self.revoked:
            return  # No other cause matters until the hub takes this host again.
        self.state, error = _explain(failure, self.enrolment.url)
        if error != self.error:
            logger.warning("%s", error)
        self.error = error


async def _pong(socket: ClientConnection) -> None:
    with contextlib.suppress(ConnectionClosed):
        await socket.send(frames.encode(frames.Pong()), text=True)


def _explain(failure: Exception, url: str) -> tuple[LinkState, str]:
    if isinstance(failure, ConnectionClosed) and failure.rcvd and failure.rcvd.code == wire.CLOSE_REVOKED:
        return LinkState.REVOKED, _REVOKED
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
    return LinkState.UNREACHABLE, f"The hub at {url} is out of reach; messages are spooled until it is back."
