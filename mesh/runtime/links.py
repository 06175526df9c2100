"""What both ends of a link do so that a slow one still makes progress: judge it by its bytes, and keep queues short."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from mesh.protocol import limits

LEAST_WINDOW_BYTES = 16 * limits.KIB
_MARK_BYTES = LEAST_WINDOW_BYTES // 2  # A full window thus always holds a mark, whose answer opens it again.
_WINDOW_SECONDS = 2
_TRICKLE_SECONDS = 10  # TLS yields nothing until a whole record of 16 KiB has come.


@dataclass
class Pulse:
    """Says when bytes last came from the peer. A WebSocket's own pings do not count, since a proxy may send them."""

    heard_at: float = field(default_factory=time.monotonic)
    part_heard_at: float = -math.inf
    is_mid_frame: bool = False

    def beat(self) -> None:
        self.heard_at = time.monotonic()

    def part_came(self) -> None:
        self.heard_at = self.part_heard_at = time.monotonic()
        self.is_mid_frame = True

    def frame_came(self) -> None:
        self.beat()
        self.is_mid_frame = False

    def is_arriving(self) -> bool:
        """Says whether large frames are coming in bit by bit."""
        return time.monotonic() - self.part_heard_at < _TRICKLE_SECONDS

    async def silence(self, seconds: float) -> None:
        """Returns once nothing has come for this long."""
        while (left := self.heard_at + seconds - time.monotonic()) > 0:
            await asyncio.sleep(left)


class Pacer:
    """Lets about two seconds' worth of bytes be on their way, however slow the link is.

    Sockets and proxies would take megabytes at once, and every answer would then wait behind them. So the sender puts
    a mark, which is a WebSocket ping, between its frames now and then, and the pong shows how much has arrived.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._sent = self._marked = self._arrived = 0
        self._arrivals: deque[tuple[float, int]] = deque()  # each has its time, and how much had arrived before it

    @property
    def bytes_on_the_way(self) -> int:
        return self._sent - self._arrived

    @property
    def room(self) -> int:
        """Gives the bytes that may be sent now. A frame may go whole as long as there is any room."""
        self._forget_old_arrivals()
        arrived_lately = self._arrived - self._arrivals[0][1] if self._arrivals else 0
        return max(0, LEAST_WINDOW_BYTES + arrived_lately - self.bytes_on_the_way)

    def sent(self, size: int) -> int | None:
        """Counts a frame, and gives the mark to send after it, if one is due."""
        self._sent += size
        if self._sent - self._marked < _MARK_BYTES:
            return None
        self._marked = self._sent
        return self._marked

    def arrived(self, mark: int) -> None:
        self._forget_old_arrivals()
        self._arrivals.append((self._clock(), self._arrived))
        self._arrived = max(mark, self._arrived)

    def _forget_old_arrivals(self) -> None:
        while self._arrivals and self._clock() - self._arrivals[0][0] > _WINDOW_SECONDS:
            self._arrivals.popleft()
