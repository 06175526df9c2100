"""Mattermost's posts as events, and a reply as Mattermost's text."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct, field

from adapters.connectors import payloads
from mesh.protocol.adapters.connectors import Event
from mesh.protocol.adapters.content import File, Part, Quote, Remark, Said, Unshown, forward, linked

# Markdown's entities are decoded before mentions are looked for, so either half may be spelt with them.
_BROADCAST = re.compile(
    r"(@|&commat;|&#0*64;|&#x0*40;)(?=(?:channel|all|here)(?![a-z0-9])|[a-z]{0,6}&#)", re.IGNORECASE
)
# These would make a link or a picture with a hidden target, or an entity that may spell a mention.
_MARKUP = re.compile(r"\](?=[(:])|&(?=#?\w+;)")
# Mattermost looks for mentions in none of these: fenced, indented and inline code, links' targets, and URLs.
_NOT_PROSE = re.compile(
    r"^[ >]*(?P<fence>`{3,}+|~{3,}+)[^`\n]*$.*?(?:^[ >]*(?P=fence)[`~]*[ \t]*$|\Z)"
    r"|(?:\A|\n\n)(?:(?: {4}|\t)[^\n]*\n?)+"
    r"|(?<![`\\])(?P<ticks>`++)(?:[^\n]|\n(?!\n))+?(?<!`)(?P=ticks)(?!`)"
    r"|\]\([^\s()]*\)"
    r"|(?:://|\bwww\.)[^\s<]*",
    re.DOTALL | re.MULTILINE,
)
_PLAIN_TYPES = ("", "me", "slack_attachment")
# Each of these only previews a link that is in the text, or repeats the post's `attachments`.
_PREVIEWS = ("link", "opengraph", "image", "message_attachment")


class User(Struct):
    id: str
    username: str = ""


class FileInfo(Struct):
    id: str = ""
    name: str = ""
    size: int = 0
    mime_type: str = ""


class Embed(Struct):
    type: str = ""
    data: Any = None

    @property
    def post(self) -> "Post | None":
        """Gives the post that is forwarded or linked to, if the bot may read it."""
        is_permalink = self.type == "permalink" and isinstance(self.data, dict)
        return payloads.convert(self.data.get("post"), Post) if is_permalink else None


class Priority(Struct):
    priority: str = ""


class Metadata(Struct):
    files: list[FileInfo] = []
    embeds: list[Embed] = []
    priority: Priority = field(default_factory=Priority)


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

    @property
    def is_through_an_app(self) -> bool:
        return any(self.props.get(mark) in ("true", True) for mark in ("from_oauth_app", "from_plugin"))

    @property
    def forwarded(self) -> list["Post"]:
        return [post for embed in self.metadata.embeds if (post := embed.post)]


def trigger_of(post: Post, bot: User, is_direct: bool) -> str:
    if post.user_id == bot.id or not post.is_from_a_person:
        return ""
    if is_direct:
        return "dm"
    # Not the server's list of mentions: that counts @channel too, and a post read after a gap has none.
    mention = re.compile(rf"(?<![\w@])@{re.escape(bot.username)}(?![._-]*[a-z0-9])", re.IGNORECASE)
    if mention.search(post.message) and mention.search(_NOT_PROSE.sub(" ", post.message)):
        return "mention"
    return "thread" if post.root_id else ""


def event_of(post: Post, trigger: str, bot: User, names: Mapping[str, str]) -> Event:
    """`names` has the usernames that are known, by id."""
    words, parts = _said_in(post, names)
    root = post.root_id or post.id
    is_unthreaded_dm = trigger == "dm" and not post.root_id
    return Event(
        key=post.id,
        conversation_id=post.channel_id if is_unthreaded_dm else f"{post.channel_id}:{root}",
        content=words,
        parts=parts,
        leading_mention=payloads.leading_mention(words, bot.username),
        chat=post.channel_id,
        answered_post=post.root_id,
        user=names.get(post.user_id) or post.user_id,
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


def _said_in(post: Post, names: Mapping[str, str]) -> Said:
    parts: list[Part] = []
    for embed in post.metadata.embeds:
        if shared := embed.post:
            parts.append(forward(names.get(shared.user_id) or shared.user_id, *_said_in(shared, names)))
        elif embed.type == "permalink":
            parts.append(Unshown("a linked post that the bot may not read"))
        elif embed.type not in _PREVIEWS:
            parts.append(Unshown(f"an embed of the type {embed.type}"))
    try:
        parts += _cards(post.props.get("attachments", []))
    except payloads.MALFORMED:
        parts.append(Unshown("an attachment in a form that it does not know"))
    described = {file.id for file in post.metadata.files}
    parts += [File(file.name, file.id, file.size, file.mime_type) for file in post.metadata.files]
    parts += [File(id, id) for id in post.file_ids if id not in described]
    if priority := post.metadata.priority.priority:
        parts.append(Remark(f"Marked as {priority}"))
    if post.type not in _PLAIN_TYPES:
        parts.append(Unshown(f"whatever else a post of the type {post.type} holds"))
    return Said(post.message, parts or ([] if post.message else [Unshown("a post without text")]))


def _cards(attachments: list[dict[str, Any]]) -> Iterator[Quote]:
    for card in attachments:
        title = linked(card.get("title", ""), card.get("title_link", ""))
        fields = [f"{field.get('title', '')}: {field.get('value', '')}" for field in card.get("fields", [])]
        lines = [card.get("pretext"), title, card.get("text"), *fields, card.get("image_url"), card.get("footer")]
        text = "\n".join(filter(None, lines)) or str(card.get("fallback", ""))
        yield Quote(str(card.get("author_name", "")), text, how="Attached")


def disarm(text: str) -> str:
    """A zero-width space keeps @channel, @all and @here from notifying."""
    return _BROADCAST.sub("\\1\u200b", text)


def disarm_all(text: str) -> str:
    """For the operator's chat, where an agent's words notify nobody, load no picture and hide no link's target."""
    return _MARKUP.sub("\\g<0>\u200b", payloads.without_mentions(text))
