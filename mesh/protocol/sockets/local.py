"""`transit-local/1`: calls from `transit mcp` and the commands to the daemon, on `transit.sock`."""

from typing import Any

from msgspec import Struct, field

from mesh.protocol.sockets.frames import Frame, Vocabulary

PROTO = 1


class Hints(Struct):
    """What the calling process knows of itself. The daemon trusts its ancestry first."""

    name: str = ""  # TRANSIT_AGENT_NAME
    pane_id: str = ""  # HERDR_PANE_ID
    tmux_wake: str = ""  # TRANSIT_TMUX_WAKE, as it was typed
    session_id: str = ""  # from the harness, where one process holds several sessions
    cwd: str = ""
    as_operator: bool = False
    terminal: bool = False


class Call(Frame, tag="call"):
    rid: int | str
    method: str
    proto: int = PROTO
    params: dict[str, Any] = {}
    caller: Hints = field(default_factory=Hints)
    confirms: bool = False  # The client sends `shown` once it has passed on the answer to this wait.


class Cancel(Frame, tag="cancel"):
    rid: int | str


class Shown(Frame, tag="shown"):
    rid: int | str


class Result(Frame, tag="result"):
    rid: int | str
    result: dict[str, Any] | None = None
    error: dict[str, Any] | None = None


FROM_CLIENT = Vocabulary(Call, Cancel, Shown)
