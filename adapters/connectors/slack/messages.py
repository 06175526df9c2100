"""Slack's messages as events, and a reply as Slack's text."""

import re

from msgspec import Struct

from adapters.connectors import payloads
from mesh.protocol.connector_settings import allows
from mesh.protocol.connectors import Event, Heard, Stranger

_SPOKEN_SUBTYPES = ("", "file_share", "thread_broadcast")


class File(Struct):
    name: str = ""


class Message(Struct):
    type: str
    channel: str
    user: str
    ts: str
    text: str = ""
    channel_type: str = ""
    thread_ts: str = ""
    subtype: str = ""
    bot_id: str = ""
    edited: object = None
    files: list[File] = []

    @property
    def is_from_a_person(self) -> bool:
        is_message = self.type in ("message", "app_mention") and self.subtype in _SPOKEN_SUBTYPES
        return is_message and not self.bot_id and not self.edited


def hear(message: Message, bot: str, allowed_users: str) -> Heard:
    trigger = _trigger(message, bot)
    if not trigger or message.user == bot:
        return None
    if not allows(allowed_users, message.user):
        return None if trigger == "thread" else Stranger(message.user)
    root = message.thread_ts or message.ts
    return Event(
        # A mention comes twice, as `message` and as `app_mention`, under two event ids.
        key=f"{message.channel}:{message.ts}",
        conversation_id=f"{message.channel}:{root}",
        content=payloads.with_files(_unescape(message.text), (file.name for file in message.files)),
        user=message.user,
        trigger=trigger,
        meta={"channel": message.channel, "ts": message.ts},
        reply_target={"channel": message.channel, "thread_ts": root, "ts": message.ts},
        follows_thread=trigger == "mention",
        needs_followed_thread=trigger == "thread",
    )


def _trigger(message: Message, bot: str) -> str:
    if message.channel_type == "im":
        return "dm"
    if message.type == "app_mention" or re.search(rf"<@{re.escape(bot)}[>|]", message.text):
        return "mention"
    return "thread" if message.thread_ts else ""


def escape(text: str) -> str:
    """Disarms `<!channel>`, `<@U…>` and links."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
