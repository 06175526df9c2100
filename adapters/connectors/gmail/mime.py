"""Finds the parts of a mail that lies in a file. The standard parser would hold several copies of it in memory."""

import binascii
import codecs
import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.parser import HeaderParser
from typing import IO

import webencodings

from mesh.protocol.limits import KIB

_PIECE_BYTES = 256 * KIB
_HEAD_BYTES = 256 * KIB
_HEADER_CHARACTERS = 4000  # The standard library takes more than linear time over a header.
_DEEPEST = 20
_MOST_PARTS = 500
_HEADER_LINE = re.compile(rb"[!-9;-~]+[ \t]*:|[ \t]|From ")
_ENCODED_WORDS = re.compile(r"=\?[^?\s]+\?[bq]\?[^?]*\?=(?:\s*=\?[^?\s]+\?[bq]\?[^?]*\?=)*", re.IGNORECASE)
_NOT_BASE64 = re.compile(rb"[^A-Za-z0-9+/=]")


@dataclass
class MimePart:
    headers: Message
    start: int  # This and `end` are the offsets of its body.
    end: int
    children: list["MimePart"] = field(default_factory=list)

    @property
    def encoding(self) -> str:
        return self.header("content-transfer-encoding").lower()

    def header(self, name: str) -> str:
        return self.headers.get(name, "")


def parse(file: IO[bytes]) -> MimePart:
    """Gives the mail as a tree. What is nested too deep, or comes after too many parts, stays one part."""
    file.seek(0)
    start = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0
    count = itertools.count()

    def part_at(start: int, end: int, depth: int, default_type: str = "text/plain") -> MimePart:
        part = _with_headers(file, start, end)
        part.headers.set_default_type(default_type)
        kind = part.headers.get_content_type()
        if next(count) > _MOST_PARTS or depth >= _DEEPEST:
            return part
        if kind.startswith("multipart/"):
            within = "message/rfc822" if kind == "multipart/digest" else "text/plain"
            spans = list(itertools.islice(_spans(file, part), _MOST_PARTS + 1))
            part.children = [part_at(*span, depth + 1, within) for span in spans[:_MOST_PARTS]]
            if len(spans) > _MOST_PARTS:
                part.children.append(MimePart(part.headers, spans[-1][0], part.end))
        elif kind in ("message/rfc822", "message/global") and part.encoding not in ("base64", "quoted-printable"):
            part.children = [part_at(part.start, part.end, depth + 1)]
        return part

    return part_at(start, file.seek(0, os.SEEK_END), 0)


def _lines(file: IO[bytes], start: int, end: int) -> Iterator[tuple[int, bytes]]:
    file.seek(start)
    while start < end and (piece := file.readline(min(end - start, _PIECE_BYTES))):
        for line in piece.splitlines(keepends=True):  # A carriage return alone ends a line too.
            yield start, line
            start += len(line)


def _with_headers(file: IO[bytes], start: int, end: int) -> MimePart:
    head, body_start = bytearray(), end
    for offset, line in _lines(file, start, end):
        if not _HEADER_LINE.match(line) or not line.strip(b"\r\n"):
            body_start = offset if line.strip() else offset + len(line)
            break
        if len(head) < _HEAD_BYTES:
            head += line
    try:
        text = head.decode()
    except UnicodeDecodeError:
        text = decode(bytes(head), "windows-1252")
    headers = Message()
    for name, value in HeaderParser().parsestr(text).items():
        headers[name] = " ".join(value[:_HEADER_CHARACTERS].split())
    return MimePart(headers, body_start, end)


def _spans(file: IO[bytes], part: MimePart) -> Iterator[tuple[int, int]]:
    """Gives where each part of a multipart starts and ends. The line break before a delimiter belongs to that."""
    delimiter = f"--{part.headers.get_boundary('')}".encode(errors="replace")
    start, line_break = None, 0
    for offset, line in _lines(file, part.start, part.end):
        if line.startswith(delimiter) and (rest := line[len(delimiter) :].strip()) in (b"", b"--"):
            if start is not None:
                yield start, max(start, offset - line_break)
            if rest:
                return
            start = offset + len(line)
        line_break = 2 if line.endswith(b"\r\n") else 1
    if start is not None:
        yield start, part.end


def body_of(file: IO[bytes], start: int, end: int, encoding: str) -> Iterator[bytes]:
    """Gives a part's bytes a piece at a time. Several of these can read one file at once."""
    left = b""
    for offset in range(start, end, _PIECE_BYTES):
        piece = left + os.pread(file.fileno(), min(_PIECE_BYTES, end - offset), offset)
        is_last = offset + _PIECE_BYTES >= end
        if encoding == "base64":
            decoded, left = _from_base64(_NOT_BASE64.sub(b"", piece), is_last)
            yield decoded
        elif encoding == "quoted-printable":
            # An escape has up to three bytes, and may lie across the cut.
            cut = len(piece) if is_last or b"=" not in piece[-2:] else piece.rindex(b"=")
            yield binascii.a2b_qp(re.sub(rb"=\r(?!\n)", b"", piece[:cut]))
            left = piece[cut:]
        else:
            yield piece


def _from_base64(encoded: bytes, is_last: bool) -> tuple[bytes, bytes]:
    """Gives what can be decoded, and the rest. Some programs pad each line, and some nothing."""
    *runs, open_run = encoded.split(b"=")
    whole = len(open_run) if is_last else len(open_run) - len(open_run) % 4
    runs.append(open_run[:whole])
    decoded = (binascii.a2b_base64((run[:-1] if len(run) % 4 == 1 else run) + b"==") for run in runs if run)
    return b"".join(decoded), open_run[whole:]


def decode(data: bytes, label: str) -> str:
    """Reads a charset's label as browsers and mail programs do: by `gb2312`, for one, senders mean its superset."""
    encoding = webencodings.lookup(label) if label.isascii() else None
    if encoding is None or encoding.name == "replacement":
        # Mail still comes in charsets that the web has given up, such as UTF-7 and ISO-2022-KR.
        with contextlib.suppress(LookupError, ValueError):
            return data.decode(label, "replace").removeprefix("\ufeff")
    text, _ = webencodings.decode(data, encoding or webencodings.UTF8)
    return text


def decode_words(header: str) -> str:
    """Decodes the `=?charset?…?=` in a header."""

    def decoded(words: re.Match[str]) -> str:
        try:
            pieces = decode_header(words[0])
            return "".join(decode(data, (label or "utf-8").partition("*")[0]) for data, label in pieces)
        except (HeaderParseError, UnicodeError):
            return words[0]

    return _ENCODED_WORDS.sub(decoded, header)
