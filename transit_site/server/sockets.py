"""daphne's WebSocket, without two costs that every frame would pay. It leans on the insides of Twisted and autobahn."""

from typing import Any

from daphne.ws_protocol import WebSocketProtocol
from twisted.internet.abstract import FileDescriptor


class PromptSocket(WebSocketProtocol):
    def dataReceived(self, data: bytes) -> None:
        """autobahn would first colour the words of a debug line that nobody logs."""
        self._dataReceived(data)

    def serverSend(self, content: Any, binary: bool = False) -> None:
        """Twisted would ask the kernel when it may write, and hold the frame until then. It gets only what is left."""
        transport = self.transport
        if not isinstance(transport, FileDescriptor) or not transport.connected or transport.disconnecting:
            super().serverSend(content, binary)
            return
        vars(transport)["startWriting"] = lambda: None
        try:
            super().serverSend(content, binary)
        finally:
            del transport.startWriting
        has_failed = transport.doWrite()  # which Twisted then finds out for itself
        if has_failed or transport.dataBuffer or transport._tempDataLen:
            transport.startWriting()
