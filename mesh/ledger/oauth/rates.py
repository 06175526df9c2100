"""How often the OAuth server does what costs it a row or a connection. Each hub process counts for itself."""

import threading
import time

from mesh.protocol.errors import TransitError
from mesh.protocol.guards import RateLimiter


class Rate:
    """Allows `at_once` for each key, and then one every `then_every` seconds. Requests' threads share it."""

    def __init__(self, at_once: int, then_every: float, refusal: str) -> None:
        self._limiter = RateLimiter(1 / then_every, at_once * then_every)
        self._refusal = refusal
        self._counting = threading.Lock()

    def spend(self, key: str = "") -> None:
        with self._counting:
            if not self._limiter.allows(key, time.monotonic()):
                raise TransitError("rate_limited", f"{self._refusal}; retry in a minute.")
            self._limiter.spend(key, time.monotonic())


REGISTRATIONS = Rate(60, 2, "Too many clients have registered from here")
FETCHES = Rate(20, 3, "The hub has fetched too many clients' documents")
# Each refresh leaves a spent token behind for a month, so that its reuse is noticed.
TOKENS = Rate(60, 60, "This client has got new tokens too often")
