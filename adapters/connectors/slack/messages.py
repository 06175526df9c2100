"""Slack's messages as events: who is speaking, and whether to the bot."""

import re

from msgspec import Struct

from adapters.connectors.slack import content
from mesh.protocol.adapters.connectors import Event

# With these subtypes nobody says anything new. Any other is heard, and named if Transit does not know it.
_UNSPOKEN = re.compile(
    r"(bot|message|channel|group|sh_room|joiner_notification|app_conversation|reminder)(_.*)?"
    r"|(un)?pinned_item|ekm_access_denied|tombstone|huddle_thread|assistant_app_thread"
)


class Message(Struct):
    type: str
    channel: str
    user: str
    ts: str
    text: str = ""
    channel_type: str = ""
    thread_ts: str = ""
    subtype: str = ""
    bot_id: str = ""  # A person who posts through an app has one too.
    edited: object = None
    hidden: bool = False
    blocks: object = None
    attachments: object = None
    files: object = None

    @property
    def says_something(self) -> bool:
        is_message = self.type in ("message", "app_mention") and not _UNSPOKEN.fullmatch(self.subtype)
        return is_message and not self.edited and not self.hidden


def trigger_of(message: Message, bot: str) -> str:
    if message.channel_type == "im":
        return "dm"
    if message.type == "app_mention" or re.search(_mention_of(bot), message.text):
        return "mention"
    return "thread" if message.thread_ts else ""


def event_of(message: Message, trigger: str, bot: str) -> Event:
    root = message.thread_ts or message.ts
    words, parts = content.read(message.text, message.subtype, message.blocks, message.attachments, message.files)
    leading = re.match(rf"\s*{_mention_of(bot)}[\s,:.]*", message.text)
    return Event(
        # A mention comes twice, as `message` and as `app_mention`, under two event ids.
        key=f"{message.channel}:{message.ts}",
        has_twin=trigger == "mention",
        may_be_abridged=message.type == "app_mention",
        conversation_id=f"{message.channel}:{root}",
        content=words,
        parts=parts,
        leading_mention=content.as_typed(leading[0]) if leading else "",
        chat=message.channel,
        answered_post=message.thread_ts,
        user=message.user,
        trigger=trigger,
        meta={"channel": message.channel, "ts": message.ts},
        reply_target={"channel": message.channel, "thread_ts": root, "ts": message.ts},
        follows_thread=trigger == "mention",
        needs_followed_thread=trigger == "thread",
    )


def _mention_of(user: str) -> str:
    return rf"<@{re.escape(user)}(?:\|[^<>]*)?>"


def escape(text: str) -> str:
    """Disarms `<!channel>`, `<@U…>` and links."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
