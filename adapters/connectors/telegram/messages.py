"""Telegram's updates as events."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct, field

from adapters.connectors import payloads
from mesh.protocol.connector_settings import allows
from mesh.protocol.connectors import Event

_MEDIA = ("document", "photo", "video", "audio", "voice", "video_note", "sticker")


class User(Struct):
    id: int = 0
    is_bot: bool = False
    first_name: str = ""
    username: str = ""


class Chat(Struct):
    id: int
    type: str = ""
    title: str = ""


class Entity(Struct):
    user: User | None = None


class Quoted(Struct):
    sender: User = field(name="from", default_factory=User)
    forum_topic_created: object = None


class Message(Struct):
    message_id: int
    chat: Chat
    sender: User = field(name="from", default_factory=User)
    sender_chat: Chat | None = None
    text: str = ""
    caption: str = ""
    entities: list[Entity] = []
    caption_entities: list[Entity] = []
    reply_to_message: Quoted | None = None
    is_topic_message: bool = False
    message_thread_id: int = 0

    @property
    def is_private(self) -> bool:
        return self.chat.type == "private"

    @property
    def is_from_a_person(self) -> bool:
        # A group's anonymous administrator speaks as the group, and `from` is then a placeholder.
        return self.sender_chat.id == self.chat.id if self.sender_chat else not self.sender.is_bot

    def is_allowed(self, settings: Mapping[str, str]) -> bool:
        as_user = not self.sender_chat and allows(settings["allowed_user_ids"], str(self.sender.id))
        return as_user or allows(settings["allowed_chat_ids"], str(self.chat.id))


def group_trigger(message: Message, bot: User) -> str:
    by_name = bot.username and re.search(
        rf"(?:(?<!\w)|^/\w+)@{re.escape(bot.username)}(?!\w)", message.text or message.caption, re.IGNORECASE
    )
    if by_name or any(
        entity.user and entity.user.id == bot.id for entity in message.entities + message.caption_entities
    ):
        return "mention"
    # Every message in a topic counts as a reply to the notice that opened it.
    quoted = message.reply_to_message
    return "thread" if quoted and quoted.sender.id == bot.id and quoted.forum_topic_created is None else ""


def content_of(message: Message, fields: Mapping[str, Any]) -> str:
    return payloads.with_files(message.text or message.caption, _file_names(fields))


def _file_names(fields: Mapping[str, Any]) -> Iterator[str]:
    for kind in _MEDIA:
        if media := fields.get(kind):
            yield str(media.get("file_name", kind)) if isinstance(media, dict) else kind


def event_of(message: Message, key: str, content: str, trigger: str) -> Event:
    chat, sender = message.chat, message.sender
    # A plain reply thread has a message_thread_id too, but sendMessage takes only a topic's.
    topic = message.message_thread_id if message.is_topic_message else 0
    return Event(
        key=key,
        conversation_id=f"{chat.id}:{topic}" if topic else str(chat.id),
        content=content,
        user=chat.title if message.sender_chat else sender.username or sender.first_name or str(sender.id),
        trigger=trigger,
        meta={"chat_id": str(chat.id), "user_id": str((message.sender_chat or sender).id)},
        reply_target={"chat_id": chat.id, "topic": topic, "message_id": message.message_id},
    )
