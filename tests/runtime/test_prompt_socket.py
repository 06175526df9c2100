import socket

import pytest
from twisted.internet import tcp
from twisted.internet.testing import MemoryReactor

from transit_site.server.sockets import PromptSocket, WebSocketProtocol


@pytest.mark.parametrize(("size", "is_left_to_twisted"), [(100, False), (4_000_000, True)])
def test_twisted_is_asked_to_write_only_what_the_socket_did_not_take(monkeypatch, size, is_left_to_twisted):
    monkeypatch.setattr(WebSocketProtocol, "serverSend", lambda self, content, binary: self.transport.write(content))
    ours, theirs = socket.socketpair()
    with ours, theirs:
        reactor, protocol = MemoryReactor(), PromptSocket()
        transport = protocol.transport = tcp.Connection(ours, protocol, reactor)
        transport.connected = True
        protocol.serverSend(b"x" * size)
        assert theirs.recv(100, socket.MSG_DONTWAIT) == b"x" * 100
        assert reactor.getWriters() == [transport] * is_left_to_twisted
