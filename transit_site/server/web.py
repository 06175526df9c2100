"""Runs the ASGI application in daphne, on a socket that is already listening."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from typing import Any

from daphne.server import Server, twisted_loop
from OpenSSL import SSL
from twisted.protocols.tls import TLSMemoryBIOFactory

from mesh.protocol import limits
from transit_site.server.address import Address
from transit_site.server.certificates import Certificate


def run_daphne(application: Any, address: Address, beside: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Serves until a signal comes, with `beside` running on the same loop."""
    server = Server(
        application,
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
    twisted_loop.add_signal_handler(signal.SIGHUP, server.stop)
    server.run()
    task.cancel()
    twisted_loop.run_until_complete(asyncio.wait([task]))
    if not task.cancelled():
        task.result()


def _adopt(server: Server, address: Address) -> None:
    from twisted.internet import reactor  # only after daphne has installed its own

    factory: Any = server.http_factory
    if address.certificate:
        factory = TLSMemoryBIOFactory(_Tls(address.certificate), False, factory)  # type: ignore[arg-type]
    reactor.adoptStreamPort(address.listener.fileno(), address.listener.family, factory)


class _Tls:
    def __init__(self, certificate: Certificate) -> None:
        self._context = SSL.Context(SSL.TLS_SERVER_METHOD)
        self._context.set_min_proto_version(SSL.TLS1_2_VERSION)
        self._context.use_certificate_chain_file(str(certificate.chain))
        self._context.use_privatekey_file(str(certificate.key))

    def getContext(self) -> SSL.Context:
        return self._context
