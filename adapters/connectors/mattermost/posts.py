"""Mattermost's posts as events, and a reply as Mattermost's text."""

import re
from typing import Any

from msgspec import Struct, field

from adapters.connectors import payloads
from mesh.protocol.connectors import Event

# Markdown's entities are decoded before mentions are looked for, so either half may be spelt with them.
_BROADCAST = re.compile(
    r"(@|&commat;|&#0*64;|&#x0*40;)(?=(?:channel|all|here)(?![a-z0-9])|[a-z]{0,6}&#)", re.IGNORECASE
)


class User(Struct):
    id: str
    username: str = ""


class File(Struct):
    name: str = ""


class Metadata(Struct):
    files: list[File] = []


class Post(Struct):
    id: str
    channel_id: str = ""
    user_id: str = ""
    root_id: str = ""
    message: str = ""
    type: str = ""
    create_at: int = 0
    delete_at: int = 0
    props: dict[str, Any] = {}
    file_ids: list[str] = []
    metadata: Metadata = field(default_factory=Metadata)

    @property
    def is_from_a_person(self) -> bool:
        is_automatic = any(self.props.get(mark) in ("true", True) for mark in ("from_bot", "from_webhook"))
        return not is_automatic and not self.type.startswith("system_") and not self.delete_at


def trigger_of(post: Post, bot: User, is_direct: bool) -> str:
    if post.user_id == bot.id or not post.is_from_a_person:
        return ""
    if is_direct:
        return "dm"
    # Not the server's list of mentions: that counts @channel too, and a post read after a gap has none.
    if re.search(rf"(?<![\w@])@{re.escape(bot.username)}(?![._-]*[a-z0-9])", post.message, re.IGNORECASE):
        return "mention"
    return "thread" if post.root_id else ""


def event_of(post: Post, trigger: str, user: str) -> Event:
    root = post.root_id or post.id
    is_unthreaded_dm = trigger == "dm" and not post.root_id
    return Event(
        key=post.id,
        conversation_id=post.channel_id if is_unthreaded_dm else f"{post.channel_id}:{root}",
        content=payloads.with_files(post.message, [file.name for file in post.metadata.files] or post.file_ids),
        user=user,
        trigger=trigger,
        meta={"channel_id": post.channel_id, "user_id": post.user_id},
        reply_target={
            "channel_id": post.channel_id,
            "root_id": root,
            "at": post.create_at,
            "direct": trigger == "dm",
            "threaded": bool(post.root_id),
        },
        follows_thread=trigger == "mention",
        needs_followed_thread=trigger == "thread",
    )


def disarm(text: str) -> str:
    """A zero-width space keeps @channel, @all and @here from notifying."""
    return _BROADCAST.sub("\\1\u200b", text)
