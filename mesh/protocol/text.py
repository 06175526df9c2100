"""Rules for other people's text."""

import re

from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LINE_BREAKS = re.compile("[\n\u2028\u2029]")


def printable(text: str) -> str:
    """The text with nothing in it that a terminal would obey."""
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return _LINE_BREAKS.sub(" ", printable(text))


def label(text: str) -> str:
    """A short text, such as a title, that is fit to store. It is cut rather than refused."""
    return text[: limits.LABEL_CODE_POINTS].replace("\0", "\ufffd")


def quoted(text: str) -> str:
    """What somebody typed, fit to repeat in an error."""
    return "'" + one_line(text[:60]) + ("…'" if len(text) > 60 else "'")


def quoted_words(text: str) -> str:
    """An agent's own words, fit to stand among Transit's in a notice. They cannot end their quotation."""
    return '"' + one_line(text[: limits.OWN_WORDS_CODE_POINTS]).replace('"', "'") + '"'


def check_text(text: str, what: str) -> int:
    """Refuses what a database cannot hold, and gives the size in bytes."""
    if "\0" in text:
        raise invalid(f"{what} contains a NUL character; remove it, or send binary data as an attachment.")
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise invalid(f"{what} is not valid Unicode; send it as UTF-8 text.") from None


def check_body(body: str) -> str:
    size = check_text(body, "The message")
    if size > limits.BODY_BYTES:
        raise TransitError(
            "body_too_large",
            f"The message has {size:,} bytes and the limit is {limits.BODY_BYTES:,}; "
            "shorten it, or send it as an attachment.",
        )
    if not body.strip():
        raise invalid("The message is blank; write something to send.")
    return body
