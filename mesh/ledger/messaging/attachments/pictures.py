"""Tells pictures from other files by their content, since a name or a declared type is only its sender's word."""

import functools
import re

from mesh.ledger.messaging.attachments import files
from mesh.models import Attachment
from mesh.protocol import limits
from mesh.protocol.errors import TransitError

# None of these formats can hold a script, as SVG can.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}
_SIGNATURE_BYTES = 12


def media_type(attachment: Attachment) -> str | None:
    """Gives the type of an attachment that can be shown as a picture. It blocks, the first time for each."""
    if attachment.erased_at or not attachment.completed_at or not 0 < attachment.size <= limits.PICTURE_BYTES:
        return None
    try:
        return _judge(attachment, attachment.sha256)
    except TransitError:  # The storage has failed, which a download of the file explains.
        return None


@functools.lru_cache(maxsize=4096)
def _judge(attachment: Attachment, sha256: str) -> str | None:
    """The checksum is part of the cache's key, because a restored ledger gives out the same pks again."""
    with files.open_file(attachment) as file:
        start = files.read(file, _SIGNATURE_BYTES)
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None)
