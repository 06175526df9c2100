"""The three steps that make files into attachments. It is slow to import, and only `--attach` needs it."""

import hashlib
import mimetypes
import os
import ssl
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import urlsplit

import httpx
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TransferSpeedColumn

from mesh.client.enrolment import Enrolment, find_enrolment
from mesh.client.folder import DataFolder, read_record
from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.text import one_line

CallTool = Callable[..., dict[str, Any]]

_PIECE_BYTES = 256 * limits.KIB
_TIMEOUT = httpx.Timeout(60, read=600)  # the hub answers once the file is in its storage, which may be far away


def attach(paths: Sequence[Path], message_id: str, call: CallTool, folder: DataFolder) -> list[str]:
    """Gives the ids of the completed attachments, which are the same when a send is retried."""
    paths = [path.expanduser() for path in paths]
    for path in paths:
        if not os.access(path, os.R_OK):
            raise invalid(f"Cannot read {path}; check the path.")
        if not path.is_file():
            raise invalid(f"{path} is not a plain file; pack or save it into one, and attach that.")
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TransferSpeedColumn())
    with Progress(*columns, console=Console(stderr=True), disable=not sys.stderr.isatty()) as progress:
        return [_upload(path, message_id, call, folder, progress) for path in dict.fromkeys(paths)]


def _upload(path: Path, message_id: str, call: CallTool, folder: DataFolder, progress: Progress) -> str:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        described = {"filename": path.name, "size": size, "content_type": mimetypes.guess_type(path)[0]}
        made = call("upload_attachment", **described, sha256=sha256, message_id=message_id)
        if made["completed"]:
            return made["attachment_id"]
        bar = progress.add_task(one_line(path.name), total=size)
        file.seek(0)
        _put(made["url"], _pieces(file, size, lambda sent: progress.advance(bar, sent)), size, folder)
    return call("complete_attachment", attachment_id=made["attachment_id"])["attachment_id"]


def _pieces(file: BinaryIO, left: int, report: Callable[[int], None]) -> Iterator[bytes]:
    while left:
        if not (piece := file.read(min(left, _PIECE_BYTES))):
            raise invalid(f"{file.name} changed while it was being sent; attach a copy of it.")
        yield piece
        left -= len(piece)
        report(len(piece))


def _put(url: str, pieces: Iterator[bytes], size: int, folder: DataFolder) -> None:
    # The way that this machine enrolled is known to work and to be trusted; the public URL may be neither from here.
    hub = find_enrolment(folder) or _own_hub(folder)
    trust: ssl.SSLContext | bool = hub.tls() or False
    try:
        with httpx.Client(verify=trust, trust_env=False, timeout=_TIMEOUT) as client:
            answer = client.put(hub.url + urlsplit(url).path, content=pieces, headers={"Content-Length": str(size)})
    except httpx.HTTPError as failure:
        problem = str(failure) or type(failure).__name__
        raise TransitError("hub_unavailable", f"The upload to {hub.url} failed ({problem}); retry.") from None
    if not answer.is_success:
        raise _refusal(answer)


def _own_hub(folder: DataFolder) -> Enrolment:
    """A hub that was started with --no-daemon has not enrolled its own machine."""
    record = read_record(folder.hub_record)
    return Enrolment(record["url"], pinned_certificate=folder.certificate.read_text() if record.get("pin") else "")


def _refusal(answer: httpx.Response) -> TransitError:
    try:
        return TransitError.from_dict(answer.json()["error"])
    except (ValueError, KeyError, TypeError):
        message = f"The upload was answered with {answer.status_code}; check the limits of any proxy before the hub."
        return TransitError("hub_unavailable", message)
