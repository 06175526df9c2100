"""Text as people save it: UTF-8, or UTF-16 that starts with a byte-order mark."""

from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from mesh.protocol.errors import TransitError, invalid

if TYPE_CHECKING:
    from webencodings import Encoding


def decode_text(data: bytes, name: str) -> tuple[str, "Encoding"]:
    """Gives the text without its byte-order mark, and its encoding. `name` says in an error what was read."""
    import webencodings  # Most commands read no text, and should not wait for this.

    try:
        return webencodings.decode(data, webencodings.UTF8, errors="strict")
    except UnicodeDecodeError as error:
        raise invalid(f"{name} is not {error.encoding.upper()} text ({error.reason}); save it as UTF-8.") from None


def read_text(path: Path, limit: int) -> str:
    try:
        with path.expanduser().open("rb") as file:
            return read_stream(file, str(path), limit)
    except OSError as error:
        raise invalid(f"Cannot read {path} ({error.strerror}); check the path.") from None


def read_stream(stream: BinaryIO, name: str, limit: int) -> str:
    """Reads a text that has at most `limit` bytes in UTF-8, however it was saved."""
    too_large = TransitError("body_too_large", f"{name} has more than {limit:,} bytes; shorten it.")
    most = 2 * limit + 3  # UTF-16 takes up to twice as many, and a byte-order mark up to three.
    data = stream.read(most + 1)
    if len(data) > most:
        raise too_large
    text, _ = decode_text(data, name)
    if "\0" in text:
        problem = "it has NUL characters, as binary data, UTF-32 and UTF-16 without a byte-order mark do"
        raise invalid(f"{name} is not UTF-8 text ({problem}); save it as UTF-8.")
    if len(text.encode()) > limit:
        raise too_large
    return text
