"""The daemon's end of `transit-wire/1`: a WebSocket to the hub that is made again whenever it is lost."""

import asyncio
import contextlib
import itertools
import logging
import random
import ssl
import time
from datetime import datetime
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

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.2, 5.0
_CALL_SECONDS = 30
_REVOKED = "The hub has revoked this host; enrol it again with `transit enroll --force`."


class Listener(Protocol):
    def link_up(self) -> None: ...
    def link_down(self) -> None: ...
    def hear(self, frame: frames.Frame) -> None: ...


class Uplink:
    def __init__(self, folder: DataFolder, enrolment: Enrolment, outbox: Outbox) -> None:
        self._folder, self.enrolment, self._outbox = folder, enrolment, outbox
        self.connected = self.revoked = False
        self.error: str | None = None
        self.hub_version: str | None = None
        self.clock_skew_seconds: float | None = None
        self.first_try_over = asyncio.Event()
        self._rids = itertools.count(1)
        self._calls: dict[int | str, asyncio.Future[dict[str, Any]]] = {}

    async def run(self, listener: Listener) -> NoReturn:
        pause = _FIRST_RETRY_SECONDS
        while True:
            started = time.monotonic()
            try:
                await self._connect(listener)
            except (OSError, WebSocketException, TransitError) as failure:
                self._note(failure)
            self.first_try_over.set()
            lasted = time.monotonic() - started
            pause = min(1.6 * pause, _LONGEST_RETRY_SECONDS)
            if self.connected:
                self._disconnected(listener)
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

    async def _connect(self, listener: Listener) -> None:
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
            await self._converse(socket, listener)

    async def _converse(self, socket: ClientConnection, listener: Listener) -> None:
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
                        self._greeted(frame, listener)
                        tasks.start(self._keep_sending(socket, "batch" in frame.features))
                    elif isinstance(frame, frames.Ping):
                        tasks.start(_pong(socket))
                    else:
                        self._hear(frame, listener)
        finally:
            tasks.cancel()

    async def _keep_sending(self, socket: ClientConnection, batching: bool) -> None:
        with contextlib.suppress(ConnectionClosed):
            while True:
                self._outbox.has_work.clear()
                for data in frames.pack(self._outbox.take(), batching):
                    await socket.send(data, text=True)
                await self._outbox.has_work.wait()

    def _greeted(self, hello: wire.HelloOk, listener: Listener) -> None:
        self.connected, self.revoked, self.error, self.hub_version = True, False, None, hello.hub_ver or None
        if hello.ts:
            self.clock_skew_seconds = round(time.time() - datetime.fromisoformat(hello.ts).timestamp(), 3)
        logger.info("Connected to %s as %s", self.enrolment.url, self.enrolment.host)
        listener.link_up()
        self.first_try_over.set()

    def _hear(self, frame: frames.Frame, listener: Listener) -> None:
        if not isinstance(frame, wire.RpcResult):
            try:
                listener.hear(frame)
            except Exception as failure:
                log_unexpected(failure)
        elif answer := self._calls.pop(frame.rid, None):
            settle(answer, TransitError.from_dict(frame.error) if frame.error else frame.result or {})

    def _disconnected(self, listener: Listener) -> None:
        self.connected = False
        self._outbox.rewind(lambda frame: isinstance(frame, wire.DeliverAck | wire.DeliverNak | wire.LoopStopped))
        calls, self._calls = self._calls, {}
        for answer in calls.values():
            settle(answer, self.unavailable())
        listener.link_down()

    def _note(self, failure: Exception) -> None:
        if isinstance(failure, ConnectionClosed) and failure.rcvd and failure.rcvd.code == wire.CLOSE_REVOKED:
            self.revoked = True
        error = _REVOKED if self.revoked else _explain(failure, self.enrolment.url)
        if error != self.error:
            logger.warning("%s", error)
        self.error = error


async def _pong(socket: ClientConnection) -> None:
    with contextlib.suppress(ConnectionClosed):
        await socket.send(frames.encode(frames.Pong()), text=True)


def _explain(failure: Exception, url: str) -> str:
    if isinstance(failure, TransitError):
        return failure.message
    if isinstance(failure, ssl.SSLCertVerificationError):
        return f"The certificate of {url} is not the one trusted at enrolment; enrol again with `--force`."
    if isinstance(failure, InvalidStatus) and failure.response.status_code in (401, 403):
        return f"{url} refuses this host's token, or is not known under that name; enrol again with `--force`."
    if isinstance(failure, InvalidStatus):
        return f"{url} answers {failure.response.status_code} to a WebSocket; check the hub and any proxy before it."
    return f"The hub at {url} is out of reach; messages are spooled until it is back."
