"""Text as people save it: UTF-8, or any Unicode encoding that starts with a byte-order mark."""

import codecs
from pathlib import Path
from typing import BinaryIO

from mesh.protocol.errors import TransitError, invalid

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


def read_text(path: Path, limit: int) -> str:
    try:
        with path.expanduser().open("rb") as file:
            return read_stream(file, str(path), limit)
    except OSError as error:
        raise invalid(f"Cannot read {path} ({error.strerror}); check the path.") from None


def read_stream(stream: BinaryIO, name: str, limit: int) -> str:
    """`limit` is in bytes of UTF-8, of which UTF-32 may take four times as many."""
    too_large = TransitError("body_too_large", f"{name} has more than {limit:,} bytes; shorten it.")
    most = 4 * (limit + 1)
    data = stream.read(most + 1)
    if len(data) > most:
        raise too_large
    try:
        text = data.decode(next((encoding for marks, encoding in _MARKS if data.startswith(marks)), "utf-8-sig"))
    except UnicodeDecodeError:
        raise invalid(f"{name} is not UTF-8 text; save it as UTF-8.") from None
    if len(text.encode()) > limit:
        raise too_large
    return text
