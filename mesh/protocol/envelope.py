"""Renders the `transit/1` envelope, which is how a message looks to a model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mesh.protocol import limits
from mesh.protocol.text import one_line, without_controls

SCHEMA = "transit/1"

# Only these kinds get a reply hint. A notice of any kind gets none.
_ANSWERED_WITH_SEND_MESSAGE = ("dm", "room")
_FRAME_TAG = re.compile(r"<(?=\s*+/?\s*+(?:transit_full|transit|reply|redelivery|settle)(?![\w-]))", re.IGNORECASE)
_MARKUP = re.compile(r"<[^<>]*(?<!\]\n)>")  # The `>` below a quotation's heading closes no tag.
_PLAIN = re.compile(r"[\w@#:.-]*")
_ATTRIBUTE_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"})
_EMPTY_PREVIEW = "(no text — attachments or an empty body)"
_CHANNEL_HINT = '<reply read="read_message" settle="chat_reply|mark_handled"/>'
_UNREAD_NOTE = '<redelivery state="unread">already replied? mark_handled; otherwise read_message</redelivery>'
_READ_NOTE = '<redelivery state="read">do not reply twice; chat_reply or mark_handled</redelivery>'


@dataclass(frozen=True, slots=True)
class Channel:
    """Holds what only a channel delivery has."""

    conversation_id: str
    connector: str
    user: str = ""
    trigger: str = ""
    redelivery: int = 0
    read: bool = False

    @property
    def shown_user(self) -> str:
        return self.user[: limits.USER_CODE_POINTS] or "unknown"


@dataclass(slots=True)
class Envelope:
    """Holds one message as a model is shown it. No body or attribute can pass for the frame around it."""

    sender: str
    id: str
    ts: str
    kind: str
    body: str
    room: str | None = None
    room_seq: int | None = None
    reply_to: str | None = None
    attachments: Sequence[str] = ()
    answer_to: str | None = None  # The reply hint points here, if not at the sender.
    channel: Channel | None = None
    reply_by: str | None = None
    final: bool = True
    reason: str | None = None  # of a stall notice

    def render(self, clip: int | None = limits.ENVELOPE_CODE_POINTS) -> str:
        truncated = not self.channel and clip is not None and len(self.body) > clip
        body = preview(self.body) if self.channel else disarm(self.body[:clip])
        return "\n".join([_opening_tag("transit", self._attributes(truncated)), body, *self._footer(), "</transit>"])

    def reply_hint(self) -> str | None:
        if self.channel:
            return _CHANNEL_HINT
        if self.kind in _ANSWERED_WITH_SEND_MESSAGE:
            to = _escape(self.answer_to or self.sender)
            return f'<reply tool="send_message" to="{to}" reply_to="{_escape(self.id)}"/>'
        return None

    def _attributes(self, truncated: bool) -> dict[str, object]:
        attributes: dict[str, object] = {"from": self.sender, "id": self.id, "ts": self.ts, "kind": self.kind}
        attributes |= {"room": self.room, "seq": self.room_seq, "reply_to": self.reply_to}
        attributes |= {"reply_by": self.reply_by, "final": None if self.final else 0, "reason": self.reason}
        if channel := self.channel:
            attributes |= {
                "conversation_id": channel.conversation_id,
                "connector": channel.connector,
                "user": channel.shown_user,
                "redelivery": channel.redelivery,
                "trigger": channel.trigger or None,
            }
        return attributes | {"attachments": ",".join(self.attachments) or None, "truncated": 1 if truncated else None}

    def _footer(self) -> list[str]:
        lines = [hint] if (hint := self.reply_hint()) else []
        if self.channel and self.channel.redelivery:
            lines.append(_READ_NOTE if self.channel.read else _UNREAD_NOTE)
        return lines


def render_full(
    id: str,
    channel: Channel,
    body: str,
    *,
    status: str,
    first_read: bool,
    settled: bool,
    instructions: str = "",
    reply_to: str | None = None,
) -> str:
    """Renders a channel delivery as `read_message` shows it."""
    attributes: dict[str, object] = {
        "id": id,
        "conversation_id": channel.conversation_id,
        "user": channel.shown_user,
        "connector": channel.connector,
        "status": status,
        "read": "first" if first_read else "again",
        "reply_to": reply_to,
    }
    lines = [_opening_tag("transit_full", attributes), disarm(body), settle_hint(settled)]
    if instructions:
        lines.append(disarm(instructions))
    return "\n".join([*lines, "</transit_full>"])


def settle_hint(settled: bool) -> str:
    return '<settle state="done"/>' if settled else '<settle tool="chat_reply|mark_handled"/>'


def disarm(body: str) -> str:
    """Escapes whatever in a body could pass for the frame."""
    return _FRAME_TAG.sub("&lt;", without_controls(body))


def preview(body: str) -> str:
    words = _MARKUP.sub("", without_controls(body)).split()
    return disarm(" ".join(words)[: limits.PREVIEW_CODE_POINTS]) or _EMPTY_PREVIEW


def _opening_tag(name: str, attributes: dict[str, object]) -> str:
    pairs = " ".join([f'{key}="{_escape(str(value))}"' for key, value in attributes.items() if value is not None])
    return f'<{name} {pairs} schema="{SCHEMA}">'


def _escape(value: str) -> str:
    return value if _PLAIN.fullmatch(value) else one_line(value).translate(_ATTRIBUTE_ESCAPES)
