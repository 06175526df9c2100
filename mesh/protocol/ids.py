"""Message ids, idempotency keys, secrets and timestamps."""

import hashlib
import os
import re
import time
import uuid
from datetime import UTC, datetime
from typing import Protocol

from mesh.protocol.errors import invalid
from mesh.protocol.text import quoted

_MESSAGE_ID = re.compile(r"(?<![a-z0-9])(?:tx|dlv)_[0-9a-f]{12}(?![a-z0-9])")
_PASTED_ID = re.compile(rf"\W*+(?:id=\W*+)?({_MESSAGE_ID.pattern})\W*+")
_TIDY_KEY = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(6).hex()}"


def parse_id(typed: str) -> str:
    """Takes an id as it is pasted too: in quotes or backticks, before a full stop, or as an envelope's attribute."""
    if not (found := _PASTED_ID.fullmatch(typed.lower())):
        raise invalid(f"{quoted(typed)} is not a message id; take one such as tx_0123456789ab from an envelope.")
    return found[1]


def first_id_in(text: str) -> str | None:
    found = _MESSAGE_ID.search(text.lower())
    return found[0] if found else None


def new_key(now: float) -> str:
    """A UUIDv7 (RFC 9562)."""
    bits = int(now * 1000) << 80 | int.from_bytes(os.urandom(10))
    digits = f"{bits & ~(0xF << 76 | 3 << 62) | 7 << 76 | 2 << 62:032x}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def parse_key(typed: str) -> str:
    if _TIDY_KEY.fullmatch(typed):
        return typed
    try:
        key = uuid.UUID(typed.strip())
    except ValueError:
        key = None
    if key is None or key.version != 7:
        # A model cannot easily make one, and one that is minted for the call is lost with a lost answer.
        fresh = new_key(time.time())
        raise invalid(f"message_id {quoted(typed)} is not a UUIDv7; use this new one, and again for a retry: {fresh}.")
    return str(key)


class Content(Protocol):
    """What a retry must repeat."""

    body: str
    reply_to: str | None
    attachments: list[str]
    expect_reply_seconds: int | None
    final: bool
    wake: bool


def content_digest(send: Content) -> str:
    """Tells a retry from other content under the same key, without keeping the content, none of which has a NUL."""
    parts = [send.body, send.reply_to or "", *send.attachments]
    if send.expect_reply_seconds or not send.final or not send.wake:  # A plain message has the digest of 0.1.0.
        parts.append(f"{send.expect_reply_seconds} {send.final} {send.wake}")
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]


def new_secret(prefix: str) -> str:
    return f"{prefix}_{os.urandom(24).hex()}"


def secret_hash(secret: str) -> str:
    """Secrets are long and random, so a fast hash protects them."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
