"""The Gmail API's answers, as far as Transit reads them."""

from msgspec import Struct, field


class Profile(Struct, rename="camel"):
    email_address: str
    history_id: str | int


class _Header(Struct):
    name: str = ""
    value: str = ""


class _Payload(Struct):
    headers: list[_Header] = []


class Message(Struct, rename="camel"):
    id: str = ""
    thread_id: str = ""
    internal_date: str | int = 0
    label_ids: list[str] = []
    raw: str = ""
    payload: _Payload = field(default_factory=_Payload)


class _Added(Struct):
    message: Message = field(default_factory=Message)


class _Change(Struct, rename="camel"):
    messages_added: list[_Added] = []


class Page(Struct, rename="camel"):
    """Of history.list or messages.list; a thread has the same shape."""

    history: list[_Change] = []
    messages: list[Message] = []
    history_id: str | int = ""
    next_page_token: str = ""


class _Label(Struct):
    id: str
    name: str


class Labels(Struct):
    labels: list[_Label] = []
