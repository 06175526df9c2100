"""What the hub needs from a chat service or webhook. A connector speaks to its service, and never to the ledger."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from typing import Any, ClassVar, NamedTuple, Protocol

from mesh.protocol.adapters.connector_settings import Setting, items
from mesh.protocol.adapters.content import File, Part, render
from mesh.protocol.errors import TransitError
from mesh.protocol.limits import KIB

INGEST_SCHEMA = "transit.ingest/1"
WEBHOOK_BYTES = 256 * KIB
SIGNATURE_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Event:
    """Something a person said. The ledger clips what is too long, and keeps one event per `key`."""

    key: str
    conversation_id: str
    content: str  # the person's own words, as typed; whatever they quote, forward or attach is in `parts`
    user: str = ""
    trigger: str = ""
    meta: Mapping[str, str] = field(default_factory=dict)
    reply_target: Mapping[str, Any] | None = None  # comes back in `Reply`; None where nobody can be answered
    follows_thread: bool = False  # later events of this conversation are wanted
    needs_followed_thread: bool = False  # dropped unless an earlier event asked for that
    parts: Sequence[Part] = ()
    leading_mention: str = ""  # of the bot, as `content` starts with it
    chat: str = ""  # the service's id of the chat or channel
    answered_post: str = ""  # the service's id of the post that this replies to, or of its thread's first post
    thread: str = ""  # what is followed, if that is not the conversation
    has_twin: bool = False  # the service may send it again under the same key, and with more in it
    may_be_abridged: bool = False  # so it waits a moment for its twin
    album: str = ""  # shared by the events that were sent as one
    from_operator: bool = False  # an operator user said it in person, in the operator's chat
    only_if_command: bool = False  # the allow-list does not hear it, or it is not said to the bot
    missed_at: float = 0  # when it was said, if a listener has fetched it from the past

    @property
    def own_words(self) -> str:
        """What the person wrote to the bot, without a leading mention of it. Nothing else may count as a command."""
        return self.content.removeprefix(self.leading_mention).strip()

    @property
    def body(self) -> str:
        return render(self.content, self.parts)


@dataclass(frozen=True, slots=True)
class Stranger:
    """Stands for a message from somebody who is not allowed, so that the operator can see whom to add."""

    who: str


@dataclass(frozen=True, slots=True)
class Skipped:
    """Stands for something that could not be heard. `reason` becomes the integration's last error."""

    reason: str


@dataclass(frozen=True, slots=True)
class SettingsChange:
    """Follows something that the service has renumbered. Nothing may come after it in one `store`."""

    values: Mapping[str, str]
    reason: str


Heard = Event | Stranger | Skipped | SettingsChange | None
Sink = Callable[[bytes], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class Webhook:
    headers: Mapping[str, str]  # names in lower case
    body: bytes
    now: float


@dataclass(frozen=True, slots=True)
class Handshake:
    """The answer to a webhook by which the service only checks the URL."""

    answer: Mapping[str, Any]


class PostKind(StrEnum):
    """What an outbound post is. All but the first two are Transit's own, in the operator's chat."""

    REPLY = "reply"
    PROGRESS = "progress"
    MESSAGE = "message"  # It shows a message for the operator.
    COUNT = "count"  # It counts a sender's messages that are not shown.
    ATTENTION = "attention"  # It says that an agent is blocked or has failed.
    RESPONSE = "response"  # It responds to a command.


AGENTS_POSTS = (PostKind.REPLY, PostKind.PROGRESS)


@dataclass(frozen=True, slots=True)
class Reply:
    """Something to post. Only an agent's has a `delivery_id`, an `event_key` and a `user`."""

    delivery_id: str
    event_key: str
    conversation_id: str
    user: str
    target: Mapping[str, Any]
    agent: str
    text: str
    mode: str = ""  # thread, root, or empty where the agent did not say
    kind: PostKind = PostKind.REPLY
    post_id: str = ""

    @property
    def marker(self) -> str:
        """Tells this post from every other, for a service that keeps such a thing with it."""
        return self.post_id or self.delivery_id


class Posted(NamedTuple):
    """A post that has arrived, under the service's ids if it gives them. `id` is as in `Event.answered_post`."""

    chat: str = ""
    id: str = ""


class Outcome(Enum):
    """How a call to a service went wrong."""

    RETRY = "retry"  # it had no effect, and may work later
    REFUSED = "refused"  # it had no effect, and will not work until somebody changes something
    UNKNOWN = "unknown"  # it may have had its effect


class ServiceError(Exception):
    """`message` is for the operator. The hub removes the integration's secrets from it."""

    def __init__(self, outcome: Outcome, message: str, *, wait: float = 0, status: int = 0) -> None:
        super().__init__(message)
        self.outcome, self.message = outcome, message
        self.wait = wait  # the seconds that the service asked for
        self.status = status  # of the HTTP answer, if there was one


class Inlet(Protocol):
    """A listener's way into the ledger."""

    cursor: Mapping[str, Any]  # as last stored; empty at first
    since: float  # when the integration was added

    async def store(self, heard: Sequence[Heard], cursor: Mapping[str, Any] | None = None) -> None:
        """Returns once the events and the cursor are committed, together."""

    async def working(self) -> None:
        """Says that the service has answered as it should, and that nothing is being missed."""

    async def trouble(self, message: str) -> None:
        """Says why messages are being missed, while the listener carries on. It holds until `working`."""


class Connector:
    """One integration's service. An instance lives until the settings change, so it may cache."""

    title: ClassVar[str]
    SETTINGS: ClassVar[Sequence[Setting]]
    route: ClassVar[str] = "hooks/{kind}/{name}"
    has_files: ClassVar[bool] = False  # whether it has `download`

    def __init__(self, name: str, settings: Mapping[str, str], url: str) -> None:
        self.name, self.settings = name, settings
        self.url = url  # where the hub takes this integration's webhooks

    def check_settings(self) -> None:
        """Raises TransitError where the settings, each valid alone, do not go together."""

    @property
    def takes_webhooks(self) -> bool:
        return False

    @property
    def listens(self) -> bool:
        return False

    async def receive(self, webhook: Webhook) -> Heard | Handshake:
        """Checks the signature, then reads the body. Raises TransitError to refuse it."""
        raise NotImplementedError

    async def listen(self, inlet: Inlet) -> None:
        """Runs in one hub process at a time. It is started again when it returns or raises ServiceError."""
        raise NotImplementedError

    async def download(self, file: File, sink: Sink) -> None:
        """Makes one try at a file of one of its events, and gives `sink` a piece at a time. Raises ServiceError."""
        raise NotImplementedError

    def is_operator(self, chat: str, user: str) -> bool:
        """Whether this is an operator user in the operator's chat. For a connector with `operator_chat_settings`."""
        return bool(chat) and chat == self.settings["operator_chat"] and user in items(self.settings["operator_users"])

    @classmethod
    def news_target(cls, chat: str, since: float) -> Mapping[str, Any]:
        """Gives the `Reply.target` for a post at the top level of a chat. `find_post` need not look before `since`."""
        raise NotImplementedError

    @classmethod
    def seconds_between_news(cls, chat: str) -> float:
        """Slack and Telegram take about one post a second in a chat."""
        return 1.1

    def can_answer(self, target: Mapping[str, Any]) -> bool:
        """Whether an event with this `reply_target` can be answered under today's settings."""
        return True

    def check_reply(self, reply: Reply) -> None:
        """Raises TransitError for a reply that the service could not take, before it is recorded."""

    async def post(self, reply: Reply) -> Posted:
        """Makes one try, and raises ServiceError unless the service took it."""
        raise NotImplementedError

    async def find_post(self, reply: Reply) -> Posted | None:
        """Gives the post if it is there. Raises ServiceError where its absence is not certain."""
        raise ServiceError(Outcome.REFUSED, "This service cannot be asked whether the post arrived.")

    async def test(self) -> list[str]:
        """Checks the credentials, posting nothing. Gives what it found, or raises ServiceError."""
        raise NotImplementedError

    def check_length(self, length: int, limit: int, unit: str = "characters") -> None:
        if length > limit:
            message = f"The reply has {length:,} {unit} and {self.title} takes at most {limit:,}; shorten it."
            raise TransitError("body_too_large", message, limit=limit)
