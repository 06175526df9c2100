"""How much of the daemon, and of its link to the hub, one client or one agent may use. A client is a process."""

from mesh.protocol import limits
from mesh.protocol.guards import RateLimiter
from mesh.runtime.sharing import Allowance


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
