"""Reading what a service sends: its signatures, its JSON and its files."""

import hmac
import json
import re
from typing import Any, TypeVar

import msgspec

from mesh.protocol.adapters.connectors import SIGNATURE_SECONDS, Webhook
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.text import one_line

T = TypeVar("T")

# Reading JSON raises one of these where it is not shaped as the service documents it.
MALFORMED = (msgspec.ValidationError, AttributeError, LookupError, TypeError, ValueError, RecursionError)


def hmac_hex(secret: str, *parts: bytes) -> str:
    return hmac.digest(secret.encode(), b"".join(parts), "sha256").hex()


def check_header(webhook: Webhook, header: str, expected: str) -> None:
    if not hmac.compare_digest(webhook.headers.get(header.lower(), "").encode(), expected.encode()):
        raise TransitError("unauthorized", f"{header} is missing or wrong; check the integration's secret.")


def fresh_timestamp(webhook: Webhook, header: str) -> str:
    timestamp = webhook.headers.get(header.lower(), "")
    if not re.fullmatch("[0-9]{1,12}", timestamp) or abs(int(timestamp) - webhook.now) > SIGNATURE_SECONDS:
        message = f"{header} must be Unix seconds within {SIGNATURE_SECONDS} s of the hub's clock; check the sender's."
        raise TransitError("unauthorized", message)
    return timestamp


def read_body(webhook: Webhook, shape: type[T]) -> T:
    try:
        return msgspec.convert(_parse(webhook.body), shape)
    except msgspec.ValidationError as problem:
        raise invalid(f"The body is not a valid event ({one_line(str(problem))[:200]}); correct it.") from None
    except (ValueError, RecursionError):
        raise invalid("The body is not JSON; send one JSON object in UTF-8.") from None


def read(data: str | bytes, shape: type[T]) -> T | None:
    """None unless the data is JSON of this shape."""
    try:
        return convert(_parse(data), shape)
    except (ValueError, RecursionError):
        return None


def convert(value: object, shape: type[T]) -> T | None:
    try:
        return msgspec.convert(value, shape)
    except (msgspec.ValidationError, UnicodeError):
        return None


def _parse(data: str | bytes) -> Any:
    """A null counts as absent. Unlike msgspec, the standard parser takes a byte-order mark, and half an emoji."""
    return json.loads(data, object_hook=lambda fields: {k: v for k, v in fields.items() if v is not None})


def leading_mention(text: str, name: str) -> str:
    """Gives the mention of `name` with which the text starts, up to the first word after it."""
    found = re.match(rf"\s*@{re.escape(name)}(?![\w@-]|\.\w)[\s,:.]*", text, re.IGNORECASE)
    return found[0] if found and name else ""


def without_mentions(text: str) -> str:
    """Puts a zero-width space after each @ that starts a word, so that it notifies nobody. An address stays whole."""
    return re.sub(r"(?<![A-Za-z0-9])@", "@\u200b", text)


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
