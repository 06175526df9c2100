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
    payload: _Payload = field(default_factory=_Payload)


class _Change(Struct, rename="camel"):
    message: Message = field(default_factory=Message)
    label_ids: list[str] = []


class _Record(Struct, rename="camel"):
    messages_added: list[_Change] = []
    labels_added: list[_Change] = []
    labels_removed: list[_Change] = []


class Page(Struct, rename="camel"):
    """Of history.list or messages.list; a thread has the same shape."""

    history: list[_Record] = []
    messages: list[Message] = []
    history_id: str | int = ""
    next_page_token: str = ""


class _Label(Struct):
    id: str
    name: str


class Labels(Struct):
    labels: list[_Label] = []
