"""A WebSocket that tells its consumer of bytes as they come, and lets it ping. It leans on the insides of autobahn."""

import itertools
import time
from collections.abc import Callable
from typing import Any

from daphne.ws_protocol import WebSocketProtocol

from mesh.runtime.links import Pulse


class LinkSocket(WebSocketProtocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.pulse = Pulse()
        self._ping_numbers = itertools.count()
        self._pings: dict[bytes, Callable[[], object]] = {}

    def ping(self, answered: Callable[[], object]) -> None:
        """Calls `answered` once the peer has read all that was sent so far."""
        payload = b"%d" % next(self._ping_numbers)
        self._pings[payload] = answered
        self.sendPing(payload)

    def allow_slow_close(self, seconds: float) -> None:
        self.closeHandshakeTimeout = seconds

    def onMessageFrameData(self, payload: bytes) -> None:
        self.pulse.part_came()
        super().onMessageFrameData(payload)

    def onMessage(self, payload: bytes, isBinary: bool) -> None:
        self.pulse.frame_came()
        super().onMessage(payload, isBinary)

    def onPong(self, payload: bytes) -> None:
        while payload in self._pings:  # A peer may answer only the last of several pings.
            self.pulse.beat()
            self._pings.pop(next(iter(self._pings)))()

    def onAutoPingTimeout(self) -> None:
        """The answer to daphne's own ping may be waiting behind a frame that is still coming in."""
        if time.monotonic() - self.pulse.heard_at >= self.autoPingTimeout:
            super().onAutoPingTimeout()
