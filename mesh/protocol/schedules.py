"""When a delivery is tried again."""

from collections.abc import Iterator

from mesh.protocol import limits

# An adapter's reasons for "not now". They say nothing against the message, so they use up no attempt.
HOLDS = frozenset({"draft_busy", "busy", "agent_busy", "agent_blocked", "agent_not_ready", "not_ready", "hold"})
HOLD_SECONDS = 2.0
# The daemon pushes nothing for this long once it has read a refusal. It is shorter than any retry delay.
REFUSAL_PAUSE_SECONDS = 0.9
_LONGEST_RETRY_SECONDS = 60.0


def retry_delay(attempts: int) -> float:
    """The pause after an adapter's nth retryable refusal."""
    return min(2.0 ** (attempts - 1), _LONGEST_RETRY_SECONDS)


def reader_polls() -> Iterator[float]:
    """Gives the pauses between looks at whether an answer has been read, which no system announces."""
    pause = 0.001
    while True:
        yield pause
        pause = min(2 * pause, 0.25)


def reminder_delay(base: float, injections: int, read: bool) -> float | None:
    """The pause before an unsettled channel delivery is injected again; None once the reminders are used up."""
    if injections > limits.REMINDERS:
        return None
    return min(base * (4 if read else 1) * 2 ** (injections - 1), 6 * base)
