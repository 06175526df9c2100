"""What the daemon needs from a terminal multiplexer to reach agents that have no native adapter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol


@dataclass(frozen=True)
class Pane:
    """An agent running in a pane."""

    pane_id: str  # it changes when the pane moves
    session_id: str  # the same for as long as this agent runs, even if the pane moves, until the multiplexer is updated
    harness: str
    status: str  # idle or busy
    name: str = ""
    cwd: str = ""
    title: str = ""
    attention: str = ""  # `blocked` while it shows a dialog


class Location(NamedTuple):
    pane_id: str
    shell_pid: int | None = None  # the process that all others in the pane descend from


class NoAnswer(Exception):
    """The multiplexer runs, but does not say which agents it has."""


class NotInjected(Exception):
    """No agent has the text, and a later try may work. A `code` in `schedules.HOLDS` uses up no attempt."""

    def __init__(self, code: str, was_typed: bool = False) -> None:
        super().__init__(code)
        self.code = code
        self.was_typed = was_typed  # The agent has shown no sign of the text, but may yet read it.


class Fallback(Protocol):
    name: str

    async def panes(self) -> Sequence[Pane]:
        """The agents there now; none while the multiplexer is not running. Raises NoAnswer."""

    async def check_version(self) -> str | None:
        """A sentence for `doctor`, if the multiplexer runs and is too old to be typed into safely."""

    async def locate(self, pane_id: str) -> Location:
        """Where the pane is now, given the id that its processes found in their environment when they started."""

    async def check_ready(self, pane: Pane) -> Pane:
        """The pane as it is now, if typing into it would disturb neither its agent nor a human; else NotInjected."""

    async def inject(self, pane: Pane, envelope: str) -> None:
        """Types the envelope into the pane and submits it, or raises NotInjected."""

    async def shows(self, pane: Pane, word: str) -> bool:
        """Whether the pane's recent output holds this word."""

    async def rename(self, pane: Pane, name: str) -> None:
        """Gives the pane's agent this name, or raises TransitError."""
