"""The two forms of a tool's result, which say the same: its fields, and text in which messages are envelopes."""

import json
from typing import Any

from mesh.protocol.envelope import Channel, Envelope, render_full, settle_hint
from mesh.protocol.tools import Tool

_NOBODY_WAS_TOLD = "Nobody was told: the post is in its room, but no other member is notified of it."
_NOT_POSTED = "The new words were not posted: this is what was recorded before, and it is posted only once."
_ERASED = "(the body has been erased)"
_ENTRY_LISTS = ("entries", "messages")
# The fields of an entry that each frame shows. Its other fields follow the frame, as JSON.
_IN_EVERY_FRAME = {"id", "body", "reply_to"}
_OF_A_CHANNEL = {"conversation_id", "connector", "user"}
_IN_ENVELOPE = _IN_EVERY_FRAME | {"from", "ts", "kind", "room", "room_seq", "reply_by", "final", "reason"}
_IN_ENVELOPE |= {"attachments", "answer_to", "reply_hint"}
_IN_FULL_FRAME = _IN_EVERY_FRAME | _OF_A_CHANNEL | {"state", "first_read", "settled", "settle", "instructions"}
_encode = json.JSONEncoder(ensure_ascii=False).encode


def new_entry(
    *,
    id: str,
    kind: str,
    sender: str,
    to: str,
    ts: str,
    body: str | None,
    state: str | None,
    reply_to: str | None,
    reply_by: str | None,
    final: bool,
    attachments: list[str],
    seq: int | None = None,
    room: str | None = None,
    room_seq: int | None = None,
) -> dict[str, Any]:
    """Makes what the entries of all kinds have, whether they come from the ledger or from a spool."""
    entry: dict[str, Any] = {
        "seq": seq,
        "id": id,
        "kind": kind,
        "from": sender,
        "to": to,
        "ts": ts,
        "body": body,
        "state": state,
        "reply_to": reply_to,
        "room": room,
        "room_seq": room_seq,
        "attachments": attachments,
        "external_untrusted": True,
    }
    if reply_by:
        entry["reply_by"] = reply_by
    if not final:
        entry["final"] = False
    return entry


def with_hints(tool: Tool, result: dict[str, Any]) -> dict[str, Any]:
    """Adds what tells a model its next step, since some clients show it the fields and no text."""
    if tool.returns_message:
        return result | {"settle": settle_hint(result["settled"])} if "settled" in result else _with_reply_hint(result)
    for field in _ENTRY_LISTS:
        if field in result:
            return result | {field: [_with_reply_hint(entry) for entry in result[field]]}
    if result.get("recipients") == 0:
        return result | {"note": _NOBODY_WAS_TOLD}
    if tool.name == "chat_reply" and result.get("duplicate"):
        return result | {"note": _NOT_POSTED}
    return result


def describe(tool: Tool, result: dict[str, Any]) -> str:
    if tool.returns_message:
        return _whole(result)
    for field in _ENTRY_LISTS:
        if field in result:
            return _page(result[field], {name: value for name, value in result.items() if name != field})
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


def _with_reply_hint(entry: dict[str, Any]) -> dict[str, Any]:
    hint = envelope_of(entry).reply_hint()
    return entry | {"reply_hint": hint} if hint else entry


def _whole(entry: dict[str, Any]) -> str:
    envelope = envelope_of(entry)
    if not envelope.channel:
        return f"{envelope.render(clip=None)}\n{_other_fields(entry, _IN_ENVELOPE)}"
    frame = render_full(
        envelope.id,
        envelope.channel,
        envelope.body,
        status=entry["state"],
        first_read=entry["first_read"],
        settled=entry["settled"],
        instructions=entry["instructions"],
        reply_to=envelope.reply_to,
    )
    return f"{frame}\n{_other_fields(entry, _IN_FULL_FRAME)}"


def _page(entries: list[dict[str, Any]], rest: dict[str, Any]) -> str:
    blocks = [_listed(entry) for entry in entries] or ["No messages."]
    return "\n\n".join([*blocks, _as_json(rest)] if rest else blocks)


def _listed(entry: dict[str, Any]) -> str:
    heading = "" if entry["seq"] is None else f"Inbox seq {entry['seq']}, {entry['state']}:\n"
    envelope = envelope_of(entry)
    shown = _IN_ENVELOPE | {"seq", "state"}
    if envelope.channel:
        shown |= _OF_A_CHANNEL | {"trigger"}
    return f"{heading}{envelope.render()}\n{_other_fields(entry, shown)}"


def _other_fields(entry: dict[str, Any], shown: set[str]) -> str:
    return _as_json({name: value for name, value in entry.items() if value and name not in shown})


def _as_json(value: dict[str, Any]) -> str:
    # Titles, notes and file names are other people's text too, and must not pass for an envelope.
    return _encode(value).replace("<", "\\u003c")
