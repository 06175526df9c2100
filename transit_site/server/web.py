"""Runs the ASGI application in daphne, on a socket that is already listening.

Unlike the daemon, it stays on asyncio's own loop: on uvloop, Twisted never hears that a connection was reset.
"""

import asyncio
import functools
import signal
from collections.abc import Callable, Coroutine
from typing import Any, ClassVar

from daphne import http_protocol
from daphne.server import Server, twisted_loop
from OpenSSL import SSL
from twisted.internet import tcp
from twisted.internet.defer import Deferred
from twisted.protocols.tls import TLSMemoryBIOFactory

from mesh.hub.hosts.downlink import SOCKET
from mesh.hub.http.asgi import Receive, Send
from mesh.protocol import limits
from mesh.runtime import processes
from mesh.runtime.tasks import log_unexpected
from transit_site.server.address import Address
from transit_site.server.certificates import Certificate
from transit_site.server.links import LinkSocket
from transit_site.server.requests import PacedRequest

CONNECTIONS = 4096

_REQUEST = "transit.request"
_REQUESTS_END_SECONDS = 2
_STOP_SECONDS = 15


def run_daphne(application: Any, address: Address, beside: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Serves until a signal comes, with `beside` running on the same loop."""
    server = _Server(
        functools.partial(_paced, application),
        endpoints=["replaced below"],
        websocket_timeout=-1,
        # daphne drops a connection for a frame over its limit. With room to spare, we can refuse just that frame.
        websocket_max_message_size=4 * limits.FRAME_BYTES,
        websocket_max_frame_size=4 * limits.FRAME_BYTES,
        server_name="transit",
    )
    task = twisted_loop.create_task(beside())
    task.add_done_callback(lambda task: server.stop())
    server.endpoints, server.ready_callable = [], lambda: _adopt(server, address)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with it ignored
    twisted_loop.add_signal_handler(signal.SIGHUP, server.stop)
    server.run()
    task.cancel()
    twisted_loop.run_until_complete(asyncio.wait([task]))
    if not task.cancelled():
        task.result()


class _Server(Server):
    def kill_all_applications(self) -> Deferred[Any]:
        """Twisted calls this as it begins to stop. daphne's own would wait for ever for a request that does not end."""
        processes.end_within(_STOP_SECONDS)
        running = [task for each in self.connections.values() if (task := each.get("application_instance"))]
        return Deferred.fromFuture(twisted_loop.create_task(_cancel(running)))

    def application_checker(self) -> None:
        _keep_checking(super().application_checker, self.application_checker)

    def timeout_checker(self) -> None:
        _keep_checking(super().timeout_checker, self.timeout_checker)

    def create_application(self, protocol: Any, scope: dict[str, Any]) -> Any:
        return super().create_application(protocol, scope | {_REQUEST: protocol})


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=_REQUESTS_END_SECONDS)


def _keep_checking(check: Callable[[], None], again: Callable[[], None]) -> None:
    """Each of daphne's checks schedules its next round last of all, and Twisted's log goes nowhere."""
    try:
        check()
    except Exception as failure:
        log_unexpected(failure)
        twisted_loop.call_later(1, again)


async def _paced(application: Any, scope: dict[str, Any], receive: Receive, send: Send) -> None:
    if isinstance(request := scope.pop(_REQUEST), PacedRequest):
        receive, send = functools.partial(request.receive, receive), functools.partial(request.send, send)
    else:
        scope[SOCKET] = request
    await application(scope, receive, send)


def _adopt(server: Server, address: Address) -> None:
    from twisted.internet import reactor  # only after daphne has installed its own

    http_protocol.WebRequest = PacedRequest  # daphne has no setting for it
    server.ws_factory.protocol = LinkSocket
    factory: Any = server.http_factory
    if address.certificate:
        factory = TLSMemoryBIOFactory(_Tls(address.certificate), False, factory)  # type: ignore[arg-type]
    build = factory.buildProtocol
    # Twisted closes a connection for which there is no protocol.
    factory.buildProtocol = lambda peer: build(peer) if len(_Connection.open) < CONNECTIONS else None
    port = reactor.adoptStreamPort(address.listener.fileno(), address.listener.family, factory)
    port.transport = _Connection


class _Connection(tcp.Server):
    """Counts the connections. The reactor's own list lacks those that it is not reading just now."""

    open: ClassVar[set["_Connection"]] = set()

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.open.add(self)

    def connectionLost(self, reason: Any) -> None:
        self.open.discard(self)
        super().connectionLost(reason)


class _Tls:
    def __init__(self, certificate: Certificate) -> None:
        self._context = SSL.Context(SSL.TLS_SERVER_METHOD)
        self._context.set_min_proto_version(SSL.TLS1_2_VERSION)
        self._context.use_certificate_chain_file(str(certificate.chain))
        self._context.use_privatekey_file(str(certificate.key))

    def getContext(self) -> SSL.Context:
        return self._context
