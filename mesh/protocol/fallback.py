"""What the daemon needs from a terminal multiplexer to reach agents that have no native adapter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Pane:
    """An agent running in a pane."""

    pane_id: str  # as the pane's processes find it in their environment
    session_id: str  # the same for as long as this agent runs, even if the pane moves
    harness: str
    status: str  # idle or busy
    name: str = ""
    cwd: str = ""
    title: str = ""


class NotInjected(Exception):
    """Nothing was typed. A `code` in `schedules.HOLDS` uses up no attempt."""

    def __init__(self, code: str, retryable: bool = True) -> None:
        super().__init__(code)
        self.code, self.retryable = code, retryable


class Fallback(Protocol):
    name: str

    async def panes(self) -> Sequence[Pane]:
        """The agents there now; none while the multiplexer is not running."""

    async def inject(self, pane: Pane, envelope: str) -> None:
        """Types the envelope into the pane, or raises NotInjected."""

    async def rename(self, pane: Pane, name: str) -> None:
        """Gives the pane's agent this name, or raises TransitError."""
