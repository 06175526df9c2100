"""The catalogue's other half: what each tool answers. The protocol's page is written from it.

A field that ends in `?` may be missing. `[x]` is a list, and a word in quotes stands for itself.
"""

from typing import NamedTuple

Shape = dict[str, str]


class Format(NamedTuple):
    pattern: str
    meaning: str


FORMATS = {
    "id": Format("(tx|dlv)_[0-9a-f]{12}", "A message. `dlv_` is a channel delivery"),
    "attachment_id": Format("att_[0-9a-f]{12}", "An attachment"),
    "request_id": Format("req_[0-9a-f]{12}", "A contact request. A request for an answer has its message's id"),
    "key": Format("[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}", "A `message_id`: a UUIDv7"),
    "address": Format("[a-z][a-z0-9-]{0,31}@[a-z0-9][a-z0-9-]{0,31}", "An agent"),
    "room": Format("#[a-z][a-z0-9-]{0,31}", "A room"),
    "time": Format(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", "A moment, in UTC"),
    "sha256": Format("[0-9a-f]{64}", "A file's checksum"),
    "state": Format("queued|injected|read|replied|handled|dead", "The state of a delivery"),
    "status": Format("idle|busy|offline", "The status of a fleet agent"),
    "attention": Format("blocked|failed", "Why an agent needs a person"),
}

_POST = {"post?": "'posted' or 'pending' or 'uncertain' or 'failed'"}
_ENTRY = {
    "seq": "integer or null",
    "id": "id",
    "kind": "text",
    "from": "text",
    "to": "text",
    "ts": "time",
    "body": "text or null",
    "state": "state or null",
    "reply_to": "id or null",
    "room": "room or null",
    "room_seq": "integer or null",
    "attachments": "[attachment_id]",
    "files": "[file]",
    "external_untrusted": "boolean",
    "reply_hint?": "text",
    "answer_to?": "room",
    "reply_by?": "time",
    "final?": "boolean",
    "reason?": "text",
    **_POST,
    "conversation_id?": "text",
    "connector?": "text",
    "user?": "text",
    "trigger?": "text",
}

RECORDS: dict[str, Shape] = {
    "entry": _ENTRY,
    "file": {"attachment_id": "attachment_id", "filename": "text", "size": "integer"},
    "agent": {
        "address": "address",
        "harness?": "text or null",
        "status?": "status or null",
        "cwd?": "text or null",
        "title?": "text or null",
        "attention?": "attention or null",
        "detail?": "text or null",
        "since?": "time or null",
        "push?": "boolean or null",
        "repo?": "text or null",
        "branch?": "text or null",
    },
    "recipient": {"address": "text", "state": "state"},
    "outcome": {"state": "'open' or 'answered' or 'expired' or 'cancelled' or 'dead'", "answer_id": "id or null"},
    "request": {
        "id": "id",
        "from": "address",
        "to": "text",
        "ts": "time",
        "reply_by": "time",
        "reason": "text or null",
        "preview": "text or null",
    },
    "listed_room": {"room": "room", "policy": "'open' or 'invite'", "members": "integer", "joined": "boolean"},
    "contact_request": {"request_id": "request_id", "from": "address", "to": "address", "note": "text", "ts": "time"},
    "error": {
        "code": "text",
        "message": "text",
        "retryable": "boolean",
        "status": "integer",
        "message_id?": "key",
        "argument?": "text",
    },
}

_PAGE = {"entries": "[entry]", "more": "boolean"}
_SETTLEMENT = {"delivery_id": "id", "state": "state", "duplicate": "boolean", "message?": "text or null"} | _POST
_STATUS = {"recipients": "[recipient]", "request": "outcome or null"}
_DECISION = {"request_id": "request_id", "state": "'pending' or 'accepted' or 'rejected'"}
_LINK = {"url": "text", "expires_at": "time", "certificate?": "text"}
_FILE = {"filename": "text", "size": "integer", "sha256": "sha256"}
_NOTE = {"note?": "text"}

# `read_message` gives an entry, and these besides for a channel delivery.
WHOLE_DELIVERY = {
    "instructions?": "text",
    "meta?": "object",
    "first_read?": "boolean",
    "settled?": "boolean",
    "settle?": "text",
}

RESULTS: dict[str, Shape] = {
    "whoami": {
        "address": "address",
        "host": "text",
        "kind": "'fleet' or 'guest' or 'operator'",
        "connected": "boolean",
        "adapter": "text or null",
        "permissions": "[text]",
    },
    "claim_name": {"address": "address"},
    "list_agents": {"agents": "[agent]", "more?": "boolean"},
    "send_message": {
        "id": "id",
        "to": "text",
        "status": "'committed' or 'spooled'",
        "message_id": "key or null",
        "recipient_status": "status or null",
        "recipient_note?": "text",
        "recipients?": "integer or null",
    }
    | _NOTE,
    "read_message": _ENTRY | WHOLE_DELIVERY,
    "chat_reply": _SETTLEMENT | _NOTE,
    "mark_handled": _SETTLEMENT,
    "check_inbox": {"latest_seq": "integer", "bookmark": "integer", "open": "integer"},
    "read_inbox": _PAGE,
    "set_inbox_bookmark": {"bookmark": "integer"},
    "wait_for_message": {"entries": "[entry]"},
    "search_messages": _PAGE,
    "message_status": _STATUS,
    "cancel_message": _STATUS,
    "list_requests": {"sent": "[request]", "received": "[request]", "more?": "boolean"},
    "spawn_agent": {"address": "address", "folder": "text", "status": "status", "attention": "attention or null"}
    | _NOTE,
    "stop_agent": {"address": "address"},
    "list_rooms": {"rooms": "[listed_room]"},
    "create_room": {"room": "room"},
    "join_room": {"room": "room", "notify": "'all' or 'quiet' or 'mentions' or 'none'"},
    "leave_room": {"room": "room"},
    "read_room": {"room": "room", "members": "[address]", "messages": "[entry]", "more": "boolean"},
    "request_contact": _DECISION | _NOTE,
    "list_contact_requests": {"incoming": "[contact_request]", "outgoing": "[contact_request]"},
    "accept_contact_request": _DECISION,
    "reject_contact_request": _DECISION,
    "list_contacts": {"contacts": "[address]", "blocked": "[address]"},
    "block_contact": {"address": "address"},
    "unblock_contact": {"address": "address"},
    "save_attachment": {"path": "text"} | _FILE,
    "upload_attachment": {"attachment_id": "attachment_id", "completed": "boolean"} | _LINK | _NOTE,
    "complete_attachment": {"attachment_id": "attachment_id", "size": "integer", "sha256": "sha256"},
    "download_attachment": _FILE | {"content_type": "text or null"} | _LINK | _NOTE,
}
