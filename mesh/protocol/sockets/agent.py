"""`transit-agent/1`: the frames between an adapter and its daemon, on `agent.sock`."""

from typing import Annotated

from msgspec import Meta

from mesh.protocol import limits
from mesh.protocol.sockets.frames import Frame, Vocabulary

PROTO = 1
HARNESS_LENGTH = 24
# The feature by which an adapter says that it counts its refusals, and wants `refusals_heard` in each delivery.
COUNTS_REFUSALS = "counts_refusals"
# The feature by which an adapter says that it can show a delivery without starting a turn.
QUIET = "quiet"
# The feature by which a client says that it only speaks for the session, and takes no deliveries.
PULLS = "pulls"

SessionId = Annotated[str, Meta(min_length=1, max_length=limits.LABEL_CODE_POINTS)]


class Register(Frame, tag="register"):
    proto: int
    harness: str
    session_id: SessionId
    pid: int
    cwd: str = ""
    title: str = ""
    status: str = "idle"
    name: str = ""
    replaces: str = ""
    features: list[str] = []
    pane_id: str = ""  # Its HERDR_PANE_ID, which on macOS the daemon cannot read from a process that has set its title.
    attention: str | None = None
    detail: str | None = None


class Signed(Frame, kw_only=True):
    """A frame that has no effect without the capability from `registered`."""

    capability: str = ""


class DeliverAck(Signed, tag="deliver_ack"):
    id: str
    persisted: bool = False


class DeliverNak(Signed, tag="deliver_nak"):
    id: str
    code: str = "refused"
    retryable: bool = True


class Status(Signed, tag="status"):
    status: str
    title: str | None = None
    attention: str | None = None  # `blocked` or `failed`. A frame without it clears it.
    detail: str | None = None


class Calling(Signed, tag="calling"):
    """This session is about to call a tool. It tells apart the sessions that share a process and an MCP server."""

    tool: str
    arguments: dict[str, object] = {}


class Edited(Signed, tag="edited"):
    """The session has written these files. A path is absolute, or relative to the session's folder."""

    paths: list[str]


class Unregister(Signed, tag="unregister"):
    """The session is over, though its process lives on."""


class Registered(Frame, tag="registered"):
    agent: str
    address: str
    generation: int
    capability: str
    warning: str | None = None


class RegisterErr(Frame, tag="register_err"):
    code: str
    error: str


class Deliver(Frame, tag="deliver"):
    id: str
    envelope: str
    redelivery: int
    refusals_heard: int | None = None  # how many the daemon had read since `register`, when it decided on this push
    wake: bool = True  # false only for an adapter with the feature `quiet`


FROM_ADAPTER = Vocabulary(Register, DeliverAck, DeliverNak, Status, Calling, Edited, Unregister, mends_text=True)
