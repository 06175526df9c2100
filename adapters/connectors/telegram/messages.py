"""Telegram's updates as events: who is speaking, and whether to the bot."""

import re
from collections.abc import Mapping

from msgspec import Struct, field

from adapters.connectors import payloads
from adapters.connectors.telegram.objects import Chat, Entity, User
from mesh.protocol.adapters.connector_settings import allows, items
from mesh.protocol.adapters.connectors import Event, SettingsChange
from mesh.protocol.adapters.content import Said


class Answered(Struct):
    message_id: int = 0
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
    reply_to_message: Answered | None = None
    is_topic_message: bool = False
    message_thread_id: int = 0
    media_group_id: str = ""
    migrate_to_chat_id: int = 0
    migrate_from_chat_id: int = 0

    @property
    def is_private(self) -> bool:
        return self.chat.type == "private"

    @property
    def is_from_a_person(self) -> bool:
        # A group's anonymous administrator speaks as the group, and `from` is then a placeholder.
        return self.sender_chat.id == self.chat.id if self.sender_chat else not self.sender.is_bot

    @property
    def answered(self) -> Answered | None:
        # Every message in a topic counts as a reply to the notice that opened it.
        answered = self.reply_to_message
        return answered if answered and answered.forum_topic_created is None else None

    def is_allowed(self, settings: Mapping[str, str]) -> bool:
        as_user = not self.sender_chat and allows(settings["allowed_user_ids"], str(self.sender.id))
        return as_user or allows(settings["allowed_chat_ids"], str(self.chat.id))


def trigger_of(message: Message, words: str, bot: User) -> str:
    """Says how the message addresses the bot. `album` is a picture that goes along if its album's caption does."""
    if message.is_private:
        return "dm"
    name = rf"(?:(?<!\w)|^/\w+)@{re.escape(bot.username)}(?!\w)"
    by_name = bot.username and re.search(name, message.text or message.caption or words, re.IGNORECASE)
    entities = message.entities + message.caption_entities
    if by_name or any(entity.user and entity.user.id == bot.id for entity in entities):
        return "mention"
    if message.answered and message.answered.sender.id == bot.id:
        return "thread"
    return "album" if message.media_group_id else ""


def event_of(message: Message, key: str, said: Said, trigger: str, bot: User) -> Event:
    chat, sender = message.chat, message.sender
    # A plain reply thread has a message_thread_id too, but sendMessage takes only a topic's.
    topic = message.message_thread_id if message.is_topic_message else 0
    album = "" if message.is_private else message.media_group_id
    return Event(
        key=key,
        conversation_id=f"{chat.id}:{topic}" if topic else str(chat.id),
        content=said.words,
        parts=said.parts,
        leading_mention=payloads.leading_mention(said.words, bot.username),
        chat=str(chat.id),
        answered_post=str(message.answered.message_id) if message.answered else "",
        user=chat.title if message.sender_chat else sender.username or sender.first_name or str(sender.id),
        album=message.media_group_id,
        trigger="mention" if trigger == "album" else trigger,
        meta={"chat_id": str(chat.id), "user_id": str((message.sender_chat or sender).id)},
        reply_target={"chat_id": chat.id, "topic": topic, "message_id": message.message_id},
        thread=f"album:{album}" if album else "",
        follows_thread=bool(album) and trigger != "album",
        needs_followed_thread=trigger == "album",
    )


def after_upgrade(message: Message, settings: Mapping[str, str]) -> SettingsChange | None:
    """Carries the settings over to the supergroup that a group has become. Telegram announces that in both."""
    if not message.migrate_to_chat_id and not message.migrate_from_chat_id:
        return None
    old = str(message.migrate_from_chat_id or message.chat.id)
    new = str(message.migrate_to_chat_id or message.chat.id)
    allowed = items(settings["allowed_chat_ids"])
    values = {}
    if old in allowed and new not in allowed:
        # The old id stays, since a webhook may bring the group's last messages after this one.
        values["allowed_chat_ids"] = ",".join([*allowed, new])
    if settings.get("operator_chat") == old:
        values["operator_chat"] = new
    return SettingsChange(values, f"The Telegram group {old} has become the supergroup {new}.") if values else None
