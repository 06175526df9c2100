"""Moves the bytes of attachments to and from the hub, a piece at a time, for as long as they keep moving."""

import contextlib
import hashlib
import mimetypes
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple
from urllib.parse import urlsplit

import httpx

from mesh.client import hub_http
from mesh.client.enrolment import Enrolment
from mesh.client.files.sources import PIECE_BYTES, Source
from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.text import quoted

# The hub answers an upload once the file is in its storage, which may be far away.
_UPLOAD_TIMEOUT = httpx.Timeout(limits.TRANSFER_STALL_SECONDS, read=600)


class Transfers(NamedTuple):
    """Uploads and downloads as one agent."""

    # The way that this machine enrolled is known to work and to be trusted. The public URL may be neither from here.
    hub: Enrolment
    call_tool: Callable[..., dict[str, Any]]
    # It is told a file's name, its size and how much of it has been moved. It may raise, to end the transfer.
    on_progress: Callable[[str, int, int], object]

    def upload(self, source: Source, message_id: str) -> str:
        """Gives the id of the completed attachment, which is the same when a send is retried."""
        checksum = hashlib.sha256()
        for piece in _pieces(source):
            checksum.update(piece)
            self.on_progress(source.name, source.size, 0)
        made = self.call_tool(
            "upload_attachment",
            filename=source.name,
            size=source.size,
            sha256=checksum.hexdigest(),
            content_type=_media_type(source.name),
            message_id=message_id,
        )
        if not made["completed"]:
            self._put(made["url"], source)
            self.call_tool("complete_attachment", attachment_id=made["attachment_id"])
        return made["attachment_id"]

    def describe(self, attachment_id: str) -> dict[str, Any]:
        return self.call_tool("download_attachment", attachment_id=attachment_id)

    def download(self, described: dict[str, Any], file: IO[bytes]) -> None:
        """Writes what `describe` gave into the file, and raises unless it is whole."""
        checksum = hashlib.sha256()
        size = 0
        with self._request("GET", described["url"], timeout=limits.TRANSFER_STALL_SECONDS) as answer:
            for piece in answer.iter_bytes():
                size += len(piece)
                if size > described["size"]:
                    break
                file.write(piece)
                checksum.update(piece)
                self.on_progress(described["filename"], described["size"], size)
        if (size, checksum.hexdigest()) != (described["size"], described["sha256"]):
            message = f"{quoted(described['filename'])} came damaged, and was not saved; retry, or ask for it again."
            raise TransitError("checksum_mismatch", message)

    def _put(self, url: str, source: Source) -> None:
        def pieces() -> Iterator[bytes]:
            for piece in _pieces(source):
                yield piece
                self.on_progress(source.name, source.size, source.file.tell())

        headers = {"Content-Length": str(source.size)}
        try:
            with self._request("PUT", url, content=pieces(), headers=headers, timeout=_UPLOAD_TIMEOUT) as answer:
                answer.read()
        except TransitError as error:
            if error.code == "checksum_mismatch":
                raise _changed(source) from None
            if error.code != "conflict":  # An earlier try has completed it meanwhile.
                raise

    def _request(self, method: str, url: str, **options: Any) -> contextlib.AbstractContextManager[httpx.Response]:
        return hub_http.request(self.hub, method, urlsplit(url).path, **options)


def _pieces(source: Source) -> Iterator[bytes]:
    source.file.seek(0)
    left = source.size
    while left:
        if not (piece := source.file.read(min(left, PIECE_BYTES))):
            raise _changed(source)
        left -= len(piece)
        yield piece


def _media_type(name: str) -> str | None:
    media_type, compression = mimetypes.guess_type(name)
    return None if compression else media_type


def _changed(source: Source) -> TransitError:
    return invalid(f"{quoted(source.name)} changed while it was being sent; retry, or attach a copy of it.")
