"""Takes in a raw mail. Gmail sends up to 50 MB as one JSON string, which is decoded to disk as it comes."""

import asyncio
import base64
import binascii
import re
import tempfile
import weakref

from adapters.connectors import payloads
from adapters.connectors.gmail.resources import Message
from mesh.protocol.adapters.connectors import Outcome, ServiceError
from mesh.protocol.limits import MIB

MAIL_BYTES = 54 * MIB  # This is a little more than Gmail accepts.

_OTHER_FIELDS_BYTES = MIB
_RAW_FIELD = re.compile(rb'"raw"\s*:\s*"')
# JSON may write the padding as an escape.
_PADDING = re.compile(rb"[=\\]")


class RawMail:
    """Holds one mail in a nameless file, for as long as anybody refers to it."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.message: Message | None = None  # This is set once all of it has come.
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.begin()

    def begin(self) -> None:
        self.file.seek(0)
        self.file.truncate()
        self._other_fields = b""
        self._undecoded = b""
        self._is_in_raw = self._has_raw = self._is_padded = False

    async def add(self, piece: bytes) -> None:
        await asyncio.to_thread(self._add, piece)

    def finish(self) -> Message:
        self._decode(self._undecoded + b"==")
        self.file.flush()
        self.message = payloads.read(self._other_fields, Message) if self._has_raw else None
        if not self.message:
            raise _not_a_mail()
        return self.message

    def _add(self, piece: bytes) -> None:
        if not self._has_raw:
            seen = self._other_fields + piece
            if found := _RAW_FIELD.search(seen):
                self._other_fields, piece = seen[: found.end()], seen[found.end() :]
                self._has_raw = self._is_in_raw = True
        if self._is_in_raw:
            encoded, quote, rest = piece.partition(b'"')
            self._add_encoded(encoded)
            self._is_in_raw, piece = not quote, quote + rest
        self._other_fields += piece
        if len(self._other_fields) > _OTHER_FIELDS_BYTES:
            raise _not_a_mail()

    def _add_encoded(self, encoded: bytes) -> None:
        if not self._is_padded:
            encoded, *padding = _PADDING.split(self._undecoded + encoded, maxsplit=1)
            whole = len(encoded) - len(encoded) % 4
            self._decode(encoded[:whole])
            self._undecoded, self._is_padded = encoded[whole:], bool(padding)

    def _decode(self, encoded: bytes) -> None:
        try:
            self.file.write(base64.urlsafe_b64decode(encoded))
        except binascii.Error:
            raise _not_a_mail() from None
        except OSError as failure:
            raise ServiceError(Outcome.RETRY, f"The hub cannot write to its temporary folder ({failure}).") from None
        if self.file.tell() > MAIL_BYTES:
            raise ServiceError(Outcome.REFUSED, f"It has more than {MAIL_BYTES:,} bytes.", status=413)


def _not_a_mail() -> ServiceError:
    return ServiceError(Outcome.RETRY, "Gmail's answer is not a mail; check api_url.")
