"""Keeps the bytes of attachments in Django's default storage. All of it blocks, and none of it needs the database."""

import contextlib
import errno
import hashlib
import logging
import tempfile
from collections.abc import Iterator
from typing import IO

from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage

from mesh.models import Attachment
from mesh.protocol.errors import TransitError, storage_full

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def _explaining_storage_errors() -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        if failure.errno in (errno.ENOSPC, errno.EDQUOT):
            raise storage_full("the hub") from None
        logger.warning("Cannot use the storage of attachments: %s", failure)
        message = "The hub cannot use its storage for attachments; retry, or have its operator read the log."
        raise TransitError("hub_unavailable", message) from None


class Draft:
    """Holds bytes until all have come, in a nameless file that no crash leaves behind."""

    @_explaining_storage_errors()
    def __init__(self) -> None:
        self.size = 0
        self._checksum = hashlib.sha256()
        # The file is not put in /tmp, which may be memory.
        self._file = tempfile.TemporaryFile(dir=settings.TRANSIT_FOLDER.root)  # noqa: SIM115

    @_explaining_storage_errors()
    def add(self, piece: bytes) -> None:
        self._file.write(piece)
        self._checksum.update(piece)
        self.size += len(piece)

    @property
    def sha256(self) -> str:
        return self._checksum.hexdigest()

    @_explaining_storage_errors()
    def store_as(self, uid: str) -> str:
        self._file.seek(0)
        return default_storage.save(uid, File(self._file))

    def close(self) -> None:
        with contextlib.suppress(OSError):  # A full disk fails the last flush too.
            self._file.close()


class Arrival(Draft):
    """Holds an upload's bytes until they prove right."""

    def __init__(self, attachment: Attachment) -> None:
        super().__init__()
        self._attachment = attachment

    def is_as_declared(self) -> bool:
        """A file from the console is declared without a checksum."""
        return self.size == self._attachment.size and self._attachment.sha256 in (self.sha256, "")

    def store(self) -> str:
        return self.store_as(self._attachment.uid)


@_explaining_storage_errors()
def open_file(attachment: Attachment) -> IO[bytes]:
    try:
        return default_storage.open(attachment.stored_as)
    except FileNotFoundError:
        raise TransitError("not_found", f"The hub's storage has lost {attachment}; ask for it again.") from None


@_explaining_storage_errors()
def read(file: IO[bytes], size: int) -> bytes:
    if not (piece := file.read(size)):
        raise OSError(f"{file.name} is shorter than the ledger says")
    return piece


@_explaining_storage_errors()
def delete(name: str) -> None:
    default_storage.delete(name)
