"""Notices a link that is up, or comes up again and again, and still gets nothing across."""

import time
from collections.abc import Callable

from mesh.protocol import limits
from mesh.protocol.sockets import frames, wire

_ANSWERS = (wire.SendAck, wire.SendNak, wire.NameAck)
# What comes with every greeting proves nothing, since a link may fail right after it each time.
_SIGNS_OF_LIFE = (*_ANSWERS, wire.Deliver, wire.RpcResult, frames.Ping)


class Progress:
    """Times what the hub owes: an answer to the spool, and its next ping. Time counts only while a link is up."""

    def __init__(self, awaits_answers: Callable[[], bool], clock: Callable[[], float] = time.monotonic) -> None:
        self._awaits_answers = awaits_answers
        self._clock = clock
        self._earlier_uptime = 0.0
        self._up_since: float | None = None
        self._ping_owed_from: float = limits.PING_SECONDS
        self._answer_owed_from: float | None = None

    def link_up(self) -> None:
        self._up_since = self._clock()

    def link_down(self) -> None:
        self._earlier_uptime = self._uptime()
        self._up_since = None

    def sent(self) -> None:
        if self._answer_owed_from is None and self._awaits_answers():
            self._answer_owed_from = self._uptime()

    def heard(self, frame: frames.Frame) -> None:
        if isinstance(frame, _SIGNS_OF_LIFE):
            self._ping_owed_from = self._uptime() + limits.PING_SECONDS
        if isinstance(frame, _ANSWERS) or not self._awaits_answers():
            self.crossed()

    def crossed(self) -> None:
        """Notes that something has reached the hub, even if its answer is not due yet, as with a long census."""
        self._answer_owed_from = None
        self.sent()

    def stalled_seconds(self) -> int | None:
        """Gives how long the link has made no progress, once that is too long."""
        owed_from = self._ping_owed_from
        if self._answer_owed_from is not None:
            owed_from = min(owed_from, self._answer_owed_from)
        seconds = self._uptime() - owed_from
        return int(seconds) if self._up_since is not None and seconds >= limits.STALL_SECONDS else None

    def _uptime(self) -> float:
        return self._earlier_uptime + (0 if self._up_since is None else self._clock() - self._up_since)
