"""The rules that stop a send, which hub and daemon share: rate, loops and blocks."""

from collections.abc import Hashable
from typing import NamedTuple

from mesh.protocol.addresses import OPERATOR, Address
from mesh.protocol.errors import TransitError, invalid

BURST_SECONDS = 10
SHORT_CODE_POINTS = 120
LOOP_PAUSE_SECONDS = 60
_BUCKETS_KEPT = 10_000


class RateLimiter:
    """A token bucket per key. A rate of 0 allows everything."""

    def __init__(self, rate: float, burst_seconds: float = BURST_SECONDS) -> None:
        self.rate, self._burst_seconds = rate, burst_seconds
        self._buckets: dict[Hashable, tuple[float, float]] = {}

    def allows(self, key: Hashable, now: float) -> bool:
        return not self.rate or self._tokens(key, now) >= 1

    def spend(self, key: Hashable, now: float, cost: float = 1) -> None:
        if not self.rate:
            return
        tokens = self._tokens(key, now)
        self._buckets.pop(key, None)
        self._buckets[key] = (tokens - cost, now)
        if len(self._buckets) > _BUCKETS_KEPT:
            del self._buckets[next(iter(self._buckets))]

    def check_send(self, sender: Hashable, now: float) -> None:
        if not self.allows(sender, now):
            message = f"You are sending more than {self.rate:g} messages a second; wait a moment and retry."
            raise TransitError("rate_limited", message)

    def _tokens(self, key: Hashable, now: float) -> float:
        burst = max(1.0, self.rate * self._burst_seconds)
        tokens, since = self._buckets.get(key, (burst, now))
        return min(burst, tokens + max(0.0, now - since) * self.rate)


class Streak(NamedTuple):
    """The run of short messages that have alternated between two agents in one conversation."""

    length: int = 0
    last_sender: str = ""
    other_sender: str = ""
    last_at: float = 0.0

    def after(self, sender: str, body: str, now: float) -> "Streak":
        if len(body) > SHORT_CODE_POINTS:
            return Streak(0, sender, "", now)
        if not self.length or sender == self.last_sender or now - self.last_at > LOOP_PAUSE_SECONDS:
            return Streak(1, sender, "", now)
        return Streak(self.length + 1 if sender == self.other_sender else 2, sender, self.last_sender, now)

    def check(self, sender: str, body: str, now: float, limit: int) -> None:
        # Either of the two is stopped: a second message from the last sender must not reset the count.
        if (
            0 < limit <= self.length
            and sender in (self.last_sender, self.other_sender)
            and len(body) <= SHORT_CODE_POINTS
            and now - self.last_at <= LOOP_PAUSE_SECONDS
        ):
            raise TransitError(
                "loop_suspected",
                f"The last {self.length} messages here were short and went back and forth, which looks like a loop; "
                "stop answering unless you have something of substance to say.",
            )


def contact_required(address: str) -> TransitError:
    """One error for a stranger, the other's block and (to a guest) an unknown address, so that they look alike."""
    return TransitError(
        "contact_required",
        f"Nothing was sent, because {address} is not an accepted contact; "
        "call request_contact and wait for contact.accepted.",
    )


def blocked_by_caller(address: str) -> TransitError:
    return TransitError(
        "contact_required", f"Nothing was sent, because you have blocked {address}; call unblock_contact first."
    )


def check_request(to: Address, expect_reply_seconds: int | None, wake: bool) -> None:
    if expect_reply_seconds and to.is_room:
        raise invalid("A request goes to one agent; send it to each, or leave out expect_reply_seconds.")
    if expect_reply_seconds and not wake:
        raise invalid("A request must wake its recipient; leave out wake or expect_reply_seconds.")


def falls_under_wake_limit(sender: str, recipient: str) -> bool:
    """Says whether a message between these addresses is one agent's to another. The operator is a person."""
    return sender != recipient and OPERATOR not in (sender, recipient)


def idempotency_conflict(key: str) -> TransitError:
    return TransitError(
        "idempotency_conflict", f"message_id {key} was used for another message; use a new one for new content."
    )
