"""Renders a tool's result as text for a model, in which messages appear as envelopes."""

import json
from typing import Any

from mesh.protocol.envelope import Channel, Envelope, render_full
from mesh.protocol.tools import Tool

_NOBODY_WAS_TOLD = "Nobody was told: the post is in its room, but no other member is notified of it."
_NOT_POSTED = "The new words were not posted: this is what was recorded before, and it is posted only once."
_ERASED = "(the body has been erased)"
_ENTRY_LISTS = ("entries", "messages")
_encode = json.JSONEncoder(ensure_ascii=False).encode


def describe(tool: Tool, result: dict[str, Any]) -> str:
    if tool.returns_message:
        return _whole(result) + _files_line(result)
    for field in _ENTRY_LISTS:
        if field in result:
            return _page(result[field], {name: value for name, value in result.items() if name != field})
    if result.get("recipients") == 0:
        return f"{_as_json(result)}\n{_NOBODY_WAS_TOLD}"
    if tool.name == "chat_reply" and result.get("duplicate"):
        return f"{_as_json(result)}\n{_NOT_POSTED}"
    return _as_json(result)


def envelope_of(entry: dict[str, Any]) -> Envelope:
    return Envelope(
        sender=entry["from"],
        id=entry["id"],
        ts=entry["ts"],
        kind=entry["kind"],
        body=_ERASED if entry["body"] is None else entry["body"],
        room=entry["room"].removeprefix("#") if entry["room"] else None,
        room_seq=entry["room_seq"],
        reply_to=entry["reply_to"],
        attachments=entry["attachments"],
        reply_by=entry.get("reply_by"),
        final=entry.get("final", True),
        reason=entry.get("reason"),
        answer_to=entry.get("answer_to"),
        channel=_channel(entry) if entry["kind"] == "channel" else None,
    )


def _channel(entry: dict[str, Any]) -> Channel:
    return Channel(entry["conversation_id"], entry["connector"], entry["user"], entry.get("trigger", ""))


def _whole(entry: dict[str, Any]) -> str:
    envelope = envelope_of(entry)
    if not envelope.channel:
        return envelope.render(clip=None)
    return render_full(
        envelope.id,
        envelope.channel,
        envelope.body,
        status=entry["state"],
        first_read=entry["first_read"],
        settled=entry["settled"],
        instructions=entry["instructions"],
        reply_to=envelope.reply_to,
    )


def _page(entries: list[dict[str, Any]], rest: dict[str, Any]) -> str:
    blocks = [_inbox_line(entry) + envelope_of(entry).render() + _files_line(entry) for entry in entries]
    blocks = blocks or ["No messages."]
    return "\n\n".join([*blocks, _as_json(rest)] if rest else blocks)


def _inbox_line(entry: dict[str, Any]) -> str:
    return "" if entry["seq"] is None else f"Inbox seq {entry['seq']}, {entry['state']}:\n"


def _files_line(entry: dict[str, Any]) -> str:
    return "\n" + _as_json({"files": entry["files"]}) if entry.get("files") else ""


def _as_json(value: dict[str, Any]) -> str:
    # Titles, notes and file names are other people's text too, and must not pass for an envelope.
    return _encode(value).replace("<", "\\u003c")
