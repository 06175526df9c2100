"""Rules for other people's text."""

import re
import unicodedata

from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LINE_BREAKS = re.compile("[\n\u2028\u2029]")
# Overrides, embeddings and isolates. Each reorders all that follows it, up to the end of the line.
DIRECTION_CONTROLS = re.compile("[\u202a-\u202e\u2066-\u2069]")
_DIRECTION_MARKS = re.compile("[\u061c\u200e\u200f]")
_INVISIBLE = "\u2060-\u2064\u206a-\u206f\ufeff\ufff9-\ufffb\U0001d173-\U0001d17a\U000e0000-\U000e007f"
_JOINERS = "\u034f\u180e\u200b-\u200d"  # Persian, Indic scripts, Thai and emoji need these.
_SELECTORS = "\ufe00-\ufe0f\U000e0100-\U000e01ef"  # One picks a form of the character before it.
_UNSEEN = _INVISIBLE + _JOINERS + _SELECTORS
_USED_OR_STRAY = (
    "(?P<used>\U0001f3f4[\U000e0030-\U000e0039\U000e0061-\U000e007a]{3,7}\U000e007f"  # a flag, such as Scotland's
    f"|(?<=[^\x00-\x7f{_UNSEEN}])(?:[{_SELECTORS}][{_JOINERS}]?|[{_JOINERS}]{{1,2}})"
    "|(?<=[0-9#*])\ufe0f)"  # a keycap
    f"|[{_UNSEEN}]"
)


def without_controls(text: str) -> str:
    """The text with nothing in it that a terminal would obey. An agent is given this."""
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def printable(text: str) -> str:
    """The text for a person's eyes, in a terminal or on a page. Nothing in it can reorder or hide other text.

    What is invisible stays only where writing needs it. Anywhere else it is shown as U+FFFD, like any control.
    """
    text = without_controls(text)
    if text.isascii():
        return text
    text = DIRECTION_CONTROLS.sub("\ufffd", text.removeprefix("\ufeff"))
    text = re.sub(_USED_OR_STRAY, lambda found: found["used"] or "\ufffd", text)
    return "\n".join(map(_without_stray_marks, _LINE_BREAKS.split(text)))


def one_line(text: str) -> str:
    return _LINE_BREAKS.sub(" ", without_controls(text))


def _without_stray_marks(line: str) -> str:
    """A direction mark belongs with right-to-left letters. Without any, all it can do is to swap numbers around."""
    if not _DIRECTION_MARKS.search(line):
        return line
    letters = _DIRECTION_MARKS.sub("", line)
    is_right_to_left = any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in letters)
    return line if is_right_to_left else _DIRECTION_MARKS.sub("\ufffd", line)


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
