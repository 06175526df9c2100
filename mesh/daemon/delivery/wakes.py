"""Applies the wake limit to same-host messages while the hub, which otherwise does, is away."""

from mesh.protocol import limits


class RecentWakes:
    """Remembers the messages of other agents that have woken one session in the last hour."""

    def __init__(self) -> None:
        self._times: dict[str, float] = {}  # by id, oldest first

    def __contains__(self, id: str) -> bool:
        return id in self._times

    def add(self, id: str, now: float) -> None:
        self._forget_old(now)
        self._times.setdefault(id, now)

    def have_room(self, limit: int, now: float) -> bool:
        self._forget_old(now)
        return len(self._times) < limit

    def absorb(self, other: "RecentWakes") -> None:
        self._times = dict(sorted((self._times | other._times).items(), key=lambda item: item[1]))

    def _forget_old(self, now: float) -> None:
        while self._times and self._times[oldest := next(iter(self._times))] <= now - limits.WAKE_LIMIT_SECONDS:
            del self._times[oldest]
