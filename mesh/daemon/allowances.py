"""How much of the daemon, and of its link to the hub, one client or one agent may use. A client is a process."""

import contextlib
from collections import Counter
from collections.abc import Hashable, Iterator

from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from mesh.protocol.guards import RateLimiter


class Allowance:
    """Limits how much of one thing each holder has in use at a time."""

    def __init__(self, limit: int, what: str) -> None:
        self._limit = limit
        self._what = what
        self._in_use: Counter[Hashable] = Counter()

    @contextlib.contextmanager
    def using(self, holder: Hashable, amount: int = 1) -> Iterator[None]:
        if self._in_use[holder] + amount > self._limit:
            message = f"You may have {self._limit:,} {self._what}; retry when some have ended."
            raise TransitError("rate_limited", message)
        self._in_use[holder] += amount
        try:
            yield
        finally:
            self._in_use[holder] -= amount
            if not self._in_use[holder]:
                del self._in_use[holder]


class Allowances:
    """Holds the daemon's allowances, which span a client's connections."""

    def __init__(self) -> None:
        self.calls = Allowance(limits.CALLS_PER_CLIENT, "calls under way")
        self.call_bytes = Allowance(limits.CALL_BYTES_PER_CLIENT, "bytes of calls under way")
        self.hub_calls = Allowance(limits.HUB_CALLS_PER_AGENT, "calls under way at the hub")
        # Each registration and each change of status costs the hub a write.
        rate = limits.SESSION_CHANGES_PER_SECOND
        self.registrations = RateLimiter(rate, burst_seconds=limits.LIVE_AGENTS_PER_HOST / rate)
        self.status_changes = RateLimiter(rate, burst_seconds=5)
