"""The tmux line, and what the daemon needs from a pane to type it there."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Protocol

# It has no digit and no `y`, which answer dialogs, and none of `@`, `/` and `!`, on which harnesses act.
LINE = "Transit: there is new mail. Read it with read_inbox, and close what is dealt with using mark_handled."


class Sight(Enum):
    """What a look at a pane finds. Only the first two allow typing."""

    EMPTY_PROMPT = auto()
    LINE_IN_PROMPT = auto()
    WORKING = auto()
    DIALOG = auto()
    DRAFT = auto()
    NO_PROMPT = auto()
    COPY_MODE = auto()
    INPUT_OFF = auto()
    SYNCHRONIZED = auto()
    NOT_IN_FRONT = auto()
    NO_ANSWER = auto()


class NoPane(Exception):
    """The process is in no pane that can be typed into. The text completes "because"."""


class LinePane(Protocol):
    """The pane of one harness."""

    multiplexer: str

    @property
    def id(self) -> str: ...

    async def look(self) -> Sight: ...

    async def type_line(self) -> bool:
        """Types the line and submits it, as far as that is safe. Says whether it was submitted."""


class TmuxPane(LinePane, Protocol):
    pid: int  # All processes in the pane descend from this one.


class PaneFinder(Protocol):
    async def __call__(self, variables: Mapping[str, str], harness: str, pids: Sequence[int]) -> TmuxPane:
        """Gives the pane that the variables name, or raises NoPane. `pids` are the harness's and its ancestors'."""
