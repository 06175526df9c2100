"""Calls to a service, with each way of failing sorted by whether the call may have had its effect."""

import asyncio
import contextlib
import functools
import logging
import ssl
import time
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urljoin, urlsplit

from adapters.connectors.payloads import read
from adapters.connectors.proxies import proxy_for
from mesh import __version__
from mesh.protocol.adapters.connector_settings import http_url
from mesh.protocol.adapters.connectors import Outcome, ServiceError, Sink
from mesh.protocol.limits import DAY, KIB, MIB

if TYPE_CHECKING:
    import httpx
    from websockets.asyncio.client import ClientConnection

T = TypeVar("T")

TIMEOUT_SECONDS = 10
WEBHOOK_TIMEOUT_SECONDS = 2  # for a call that a webhook waits for, since its sender waits only 3 s
ANSWER_BYTES = 16 * MIB
_ERROR_BYTES = 64 * KIB
_REDIRECTS = 5


@dataclass(frozen=True)
class Answer:
    service: str
    status: int
    headers: Mapping[str, str]
    body: bytes
    writes: bool

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def read(self, shape: type[T]) -> T:
        if (value := read(self.body, shape)) is None:
            message = f"{self.service} gave an answer (HTTP {self.status}) that is not its API's; check the URL."
            raise ServiceError(_in_doubt(self.writes), message, status=self.status)
        return value

    def error(self, detail: str = "", outcome: Outcome | None = None, wait: float = 0) -> ServiceError:
        """This answer as a failure. Unless `outcome` is given, the status decides it."""
        message = f"{self.service} answered HTTP {self.status}" + (f": {detail.rstrip('.')}." if detail else ".")
        wait = min(max(wait, self._retry_after()), DAY)
        return ServiceError(outcome or self._outcome(), message, wait=wait, status=self.status)

    def _outcome(self) -> Outcome:
        if self.status == 429:
            return Outcome.RETRY
        return _in_doubt(self.writes) if self.status >= 500 else Outcome.REFUSED

    def _retry_after(self) -> float:
        asked = self.headers.get("retry-after", "")
        with contextlib.suppress(ValueError):
            return float(asked)
        with contextlib.suppress(ValueError, OverflowError):
            return parsedate_to_datetime(asked).timestamp() - time.time()
        return 0


async def call(
    service: str,
    method: str,
    url: str,
    *,
    writes: bool = False,
    timeout: float = TIMEOUT_SECONDS,
    limit: int = ANSWER_BYTES,
    **request: Any,
) -> Answer:
    """One request, never repeated or redirected. `writes` marks one that must not be made twice.

    Each has a connection of its own: a kept one that the service has closed would look like a lost answer.
    With a `limit` of 0 the answer's body is not read.
    """
    async with _exchange(service, method, url, writes, timeout, **request) as (response, _):
        body = await _read_body(response.aiter_bytes(), limit) if limit else b""
    if body is None:
        message = f"{service} answered with more than {limit:,} bytes."
        raise ServiceError(Outcome.UNKNOWN if writes else Outcome.REFUSED, message, status=413)
    return Answer(service, response.status_code, response.headers, body, writes)


async def download(
    service: str, url: str, sink: Sink, is_own: Callable[[str], bool], headers: Mapping[str, str] | None = None
) -> Answer:
    """Gives `sink` a successful answer's body, a piece at a time. Any other body comes back in the answer.

    It follows redirects, but asks only the URLs that `is_own` accepts, so that no credential goes anywhere else.
    """
    # A compressed piece could unpack to any size.
    headers = {"Accept-Encoding": "identity", **(headers or {})}
    for _ in range(_REDIRECTS + 1):
        if not _is_plain(url) or not is_own(url):
            raise ServiceError(Outcome.REFUSED, f"It is not on one of {service}'s own hosts.")
        async with _exchange(service, "GET", url, False, TIMEOUT_SECONDS, headers=headers) as (response, timer):
            if response.has_redirect_location:
                url = urljoin(url, response.headers["location"])
                continue
            if not response.is_success:
                body = await _read_body(response.aiter_bytes(), _ERROR_BYTES)
                return Answer(service, response.status_code, response.headers, body or b"", False)
            async for piece in response.aiter_bytes():
                timer.reschedule(None)  # The service is not to blame for a slow disk.
                await sink(piece)
                timer.reschedule(asyncio.get_running_loop().time() + TIMEOUT_SECONDS)
            return Answer(service, response.status_code, response.headers, b"", False)
    raise ServiceError(Outcome.REFUSED, f"{service} redirected more than {_REDIRECTS} times.")


def same_server(one: str, other: str) -> bool:
    def server(url: str) -> tuple[str, str | None, int]:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)

    return server(one) == server(other)


def _is_plain(url: str) -> bool:
    """Says whether every parser finds the same host in the URL."""
    try:
        return bool(http_url(url.partition("?")[0].replace(" ", "%20")))
    except ValueError:
        return False


@contextlib.asynccontextmanager
async def _exchange(
    service: str, method: str, url: str, writes: bool, timeout: float, **request: Any
) -> AsyncIterator[tuple["httpx.Response", asyncio.Timeout]]:
    tls = await asyncio.to_thread(_prepare)
    import httpx

    sent = False

    async def trace(step: str, _: object) -> None:
        nonlocal sent
        sent = sent or step.endswith("send_request_body.started")

    agent = {"User-Agent": f"transit/{__version__}"}
    client = httpx.AsyncClient(verify=tls, timeout=None, headers=agent, proxy=proxy_for(service, url), trust_env=False)
    try:
        async with (
            asyncio.timeout(timeout) as timer,
            client,
            client.stream(method, url, extensions={"trace": trace}, **request) as response,
        ):
            yield response, timer
    except (httpx.InvalidURL, UnicodeError):
        raise ServiceError(Outcome.REFUSED, f"{service} cannot be called at that URL; correct it.") from None
    except (httpx.ConnectError, httpx.ProxyError) as failure:
        raise _unreachable(service, url, failure) from None
    except (httpx.HTTPError, OSError) as failure:
        if not sent:
            raise _unreachable(service, url, failure) from None
        what = f"did not answer in {timeout:g} s" if isinstance(failure, TimeoutError) else "dropped the connection"
        raise ServiceError(_in_doubt(writes), f"{service} {what}.") from None


async def reach(service: str, url: str) -> None:
    """Checks that the URL's server, or else its proxy, takes a connection, and sends it nothing."""
    url = proxy_for(service, url) or url
    parts = urlsplit(url)
    tls = await asyncio.to_thread(_prepare) if parts.scheme == "https" else None
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            _, writer = await asyncio.open_connection(parts.hostname, parts.port or (443 if tls else 80), ssl=tls)
    except (OSError, UnicodeError) as failure:
        raise _unreachable(service, url, failure) from None
    writer.close()


@contextlib.asynccontextmanager
async def websocket(
    service: str, url: str, headers: Mapping[str, str] | None = None
) -> AsyncIterator["ClientConnection"]:
    """A WebSocket that is pinged, so that a dead one is noticed within a minute."""
    from websockets import ConnectionClosed, ConnectionClosedOK, WebSocketException
    from websockets.asyncio.client import connect

    tls = await asyncio.to_thread(_prepare) if url.startswith("wss:") else None
    proxy = proxy_for(service, url)
    try:
        socket = await connect(
            url, additional_headers=headers, ssl=tls, proxy=proxy, max_size=ANSWER_BYTES, close_timeout=1
        )
    except (WebSocketException, OSError) as failure:
        raise _unreachable(service, url, failure) from None
    try:
        yield socket
    except ConnectionClosedOK:
        pass
    except ConnectionClosed:
        raise ServiceError(Outcome.RETRY, f"{service} dropped the WebSocket.") from None
    finally:
        await socket.close()


@functools.cache
def _prepare() -> ssl.SSLContext:
    """Loads the client and the certificates, which would hold up the hub's loop."""
    import httpx

    # They log every URL and redirect, and Telegram's hold the token.
    for library in ("httpx", "httpcore"):
        logging.getLogger(library).setLevel(logging.WARNING)
    context = httpx.create_ssl_context()
    context.load_default_certs()
    return context


async def _read_body(chunks: AsyncIterator[bytes], limit: int) -> bytes | None:
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > limit:
            return None
    return bytes(body)


def _in_doubt(writes: bool) -> Outcome:
    return Outcome.UNKNOWN if writes else Outcome.RETRY


def _unreachable(service: str, url: str, failure: Exception) -> ServiceError:
    is_refused = isinstance(failure, ConnectionRefusedError)
    reason = "connection refused" if is_refused else str(failure).replace(url, "its URL") or "timed out"
    where = urlsplit(url).netloc.rpartition("@")[2]
    return ServiceError(Outcome.RETRY, f"{service} cannot be reached at {where} ({reason}).")
