"""`transit-wire/1`: the frames between a daemon and the hub. docs/protocols.md explains them."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from msgspec import Meta, Struct

from mesh.protocol import limits
from mesh.protocol.sockets.frames import Frame, Ping, Pong, Vocabulary

PROTO = 1
PATH = "/api/daemon/ws"
ENROL_PATH = "/api/daemon/enroll"
TMUX_LINE = "tmux_line"
FEATURES = ["batch", "briefing", "census", "pacing", "spawning", "teams", TMUX_LINE]
OPERATOR_ID = "operator"

CLOSE_REVOKED = 4001
CLOSE_REPLACED = 4002
CLOSE_SILENT = 4003
CLOSE_RETRY = 4004

DUPLICATE = "duplicate"  # the code with which a yielding hello is turned away
CURE_FOR_DUPLICATE = "stop one of them, or enrol the copy under a name of its own with `transit enroll --force`."

Word = Annotated[str, Meta(max_length=80, pattern=r"\A[!-~]*\Z")]
Count = Annotated[int, Meta(ge=0, lt=2**31)]

_RECORDS_PER_FRAME = 50


class Spawning(Struct):
    """What a host's settings let it start. It is only for showing: the daemon judges each start by itself."""

    folders: list[str] = []
    harnesses: list[str] = []


class Hello(Frame, tag="hello"):
    proto: int
    daemon_ver: str = ""
    host: str = ""
    features: list[str] = []
    yielding: bool = False  # another connection has taken this daemon's link, and may keep it
    spawning: Spawning | None = None


class RosterEntry(Struct, omit_defaults=True):
    name: Word
    kind: str | None = None
    pane_id: str | None = None
    status: str | None = None
    cwd: str | None = None
    title: str | None = None
    named_by: str | None = None
    agent_id: Word | None = None
    push: bool = True
    by_line: bool = False  # Its push is the tmux line, so it is sent no deliveries.
    generation: int = 0
    keeps_quiet: bool | None = None  # Its adapter has the feature `quiet`. A daemon that gives it hears `quiet_held`.
    attention: str | None = None
    detail: str | None = None
    repo: str | None = None
    branch: str | None = None
    started: bool = False  # It runs in a window of Transit's.
    # These two are in Unix time, by the hub's clock as far as the daemon knows it.
    since: float | None = None
    attention_since: float | None = None


class Roster(Frame, tag="roster"):
    """The host's live agents; with `partial`, only those that changed."""

    agents: Annotated[list[RosterEntry], Meta(max_length=limits.LIVE_AGENTS_PER_HOST)]
    partial: bool = False


class Name(Frame, tag="name"):
    """An agent has this name and session now, or with no name, has ended. It may have taken over from `absorbs`."""

    id: Annotated[int, Meta(ge=0, lt=2**62)]  # its place in the spool
    spool: Word
    agent_id: Word
    name: Word | None = None
    named_by: str = ""
    kind: str = ""
    absorbs: Word | None = None
    changed_at: float = 0
    session_id: str = ""
    asked_name: str = ""


class AgentRecord(Struct, omit_defaults=True):
    """Who an agent is, as its daemon or the hub has it."""

    agent_id: Word
    name: Word = ""  # The hub leaves it out for an agent that it has never heard of.
    changed_at: float = 0  # by the daemon's clock; each change of name or session has a later one
    named_by: str = ""
    kind: str = ""
    cwd: str = ""
    session_id: str = ""  # of the session that played it last
    asked_name: str = ""  # what that session registered with
    aliases: Annotated[list[Word], Meta(max_length=limits.ALIASES_PER_AGENT)] = []
    ended: bool = False
    absorbed_into: Word | None = None  # An agent that has ended without this was released.


class Records(Frame):
    """One part of a list of agents. `more` says that another part follows."""

    agents: Annotated[list[AgentRecord], Meta(max_length=_RECORDS_PER_FRAME)] = []
    more: bool = False

    @classmethod
    def in_parts(cls, agents: list[AgentRecord]) -> Iterator[Self]:
        for start in range(0, len(agents) or 1, _RECORDS_PER_FRAME):
            end = start + _RECORDS_PER_FRAME
            yield cls(agents[start:end], more=end < len(agents))


class Census(Records, tag="census"):
    """Every agent that the daemon knows, with its `name` and `changed_at`. It opens each link."""


class Differences(Records, tag="differences"):
    """The hub's answer to a census: its own record of each agent on which the two disagree."""


class Corrections(Records, tag="corrections"):
    """The daemon's last word on those agents, and on any whose changes had not gone up."""


class NamesTold(Frame, tag="names_told"):
    """Every name of this host went up before this frame. It answers a briefing with `wants_names`."""


class Send(Frame, tag="send", rename={"sender": "from"}):
    id: Word
    sender: Word
    to: str
    body: str
    ts: str = ""
    reply_to: str | None = None
    message_id: str | None = None
    attachments: list[str] = []
    expect_reply_seconds: int | None = None
    reply_by: str | None = None  # by the hub's clock, as far as the daemon knows it
    final: bool = True
    wake: bool = True
    agent_id: Word | None = None
    to_agent_id: Word | None = None  # a recipient on the same host: the daemon has judged the send
    spooled: bool = False  # nobody waits for the answer, so a rejection must become a dead letter
    offered: bool = False  # the daemon has given it to the recipient's adapter
    refused: Word | None = None  # the code of an earlier rejection that came too late for the sender
    refused_id: Word | None = None  # the id that the sender knows, if that one could not be used


class DeliverAck(Frame, tag="deliver_ack"):
    id: Word
    agent: Word = ""
    agent_id: Word | None = None
    redelivery: Count | None = None


class DeliverNak(Frame, tag="deliver_nak"):
    id: Word
    agent: Word = ""
    agent_id: Word | None = None
    code: str = "refused"
    retryable: bool = True


class LoopStopped(Frame, tag="loop_stopped"):
    agent_id: Word
    to_agent_id: Word


class EditedFile(Struct, omit_defaults=True):
    first_commit: Word  # of its repository
    path: Annotated[str, Meta(max_length=limits.LABEL_CODE_POINTS)]  # within the worktree
    branch: str = ""
    age_seconds: Count = 0  # how long the edit has waited at the daemon


class Edited(Frame, tag="edited"):
    """An agent has written these files. It has no answer."""

    agent_id: Word
    files: Annotated[list[EditedFile], Meta(max_length=limits.EDITS_PER_FRAME)]


class Rpc(Frame, tag="rpc"):
    rid: int | str
    method: str
    params: dict[str, Any] = {}
    agent: Word = ""
    agent_id: Word | None = None


class RpcCancel(Frame, tag="rpc_cancel"):
    rid: int | str


class HelloOk(Frame, tag="hello_ok"):
    host_id: str
    org: str
    features: list[str] = []
    hub_ver: str = ""
    ts: str = ""


class HelloErr(Frame, tag="hello_err"):
    code: str
    error: str = ""


class Rename(Struct):
    agent_id: str
    name: str | None
    aliases: list[str] = []  # Among them are the names that the operator gave before the daemon heard of any.


class Briefing(Frame, tag="briefing"):
    """What a daemon must know to judge sends while the hub is away, and the names that the hub has changed."""

    send_rate: float
    loop_limit: int
    operator: bool = False
    retention_days: float = 30
    wake_limit: int = 0
    blocks: list[tuple[str, str]] = []
    renames: list[Rename] = []
    duplicated: bool = False  # a second daemon with this host's token is standing back
    wants_names: bool = False  # A message waits for an address of this host that the hub does not know.
    has_calls: bool = False  # The hub has something to ask, which the daemon gets with `take_calls`.


class Deliver(Frame, tag="deliver"):
    id: str
    agent: str
    envelope: str
    agent_id: str | None = None
    redelivery: int = 0
    seq: int = 0
    reply_to: str | None = None
    generation: int = 0  # of the roster entry that it was sent for
    wake: bool = True
    counted: bool = False  # against the wake limit


class QuietHeld(Frame, tag="quiet_held"):
    """Whether the hub holds back quiet messages for this agent, which a same-host message must not overtake."""

    agent_id: str
    held: bool


class NameAck(Frame, tag="name_ack"):
    id: int


class SendAck(Frame, tag="send_ack"):
    id: str
    to: str | None = None
    recipient_status: str | None = None
    first_id: str | None = None  # the message_id was known, under this id
    at_request_limit: bool = False  # the hub must judge the sender's next request, even to its own host
    recipient_note: str | None = None
    recipients: int | None = None  # of a post


class SendNak(Frame, tag="send_nak"):
    id: str
    code: str
    error: str = ""
    dead: bool = False  # recorded as a dead letter, and the sender has a notice


class RpcResult(Frame, tag="rpc_result"):
    rid: int | str
    result: dict[str, Any] | None = None
    error: dict[str, Any] | None = None


UP = Vocabulary(
    Hello,
    Census,
    Corrections,
    Roster,
    Name,
    NamesTold,
    Send,
    DeliverAck,
    DeliverNak,
    LoopStopped,
    Edited,
    Rpc,
    RpcCancel,
    Pong,
)
DOWN = Vocabulary(
    HelloOk, HelloErr, Differences, Briefing, Deliver, QuietHeld, NameAck, SendAck, SendNak, RpcResult, Ping
)
