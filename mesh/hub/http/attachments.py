"""The signed routes that move an attachment's bytes, a piece at a time."""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from django.utils.http import content_disposition_header

from mesh.hub.app import hub
from mesh.hub.http.asgi import Receive, Scope, Send, departure, endpoint, respond_json
from mesh.ledger.messaging.attachments import access, files, tickets
from mesh.models import Attachment
from mesh.protocol import limits
from mesh.runtime.sharing import Allowance

R = TypeVar("R")

_PIECE_BYTES = 256 * limits.KIB
_SENT_PIECE_BYTES = 64 * limits.KIB  # A client that takes a minute over one piece counts as stalled.
_threads = ThreadPoolExecutor(4, "attachments")
_transfers = Allowance(limits.TRANSFERS_PER_AGENT, "uploads and downloads under way")


def declared_size(method: str, path: str) -> int | None:
    """For the web server, which asks before it takes a body. None unless this is an upload; a false one is refused."""
    return tickets.UPLOAD.read(path)[1] if method == "PUT" and path.startswith(tickets.UPLOAD.prefix) else None


@endpoint("PUT")
async def upload(scope: Scope, receive: Receive, send: Send) -> None:
    uid, _ = tickets.UPLOAD.read(scope["path"])
    attachment = await hub.read(access.awaiting_bytes, uid)
    with (
        _transfers.using(attachment.owner_id),
        contextlib.closing(await _in_thread(files.Arrival, attachment)) as arrival,
    ):
        if not await _take_body(receive, arrival):
            return
        if not arrival.is_as_declared():
            await hub.write(access.record_mismatch, uid)
            raise access.checksum_mismatch(attachment)
        stored_as = await _in_thread(arrival.store)
    if not await hub.write(access.record_upload, uid, stored_as, arrival.sha256):
        await _in_thread(files.delete, stored_as)
        raise access.upload_gone()
    await respond_json(send, 200, {"attachment_id": uid, "size": attachment.size, "sha256": arrival.sha256})


@endpoint("GET", "HEAD")
async def download(scope: Scope, receive: Receive, send: Send) -> None:
    uid, agent_pk = tickets.DOWNLOAD.read(scope["path"])
    attachment = await hub.read(access.fetchable_with_ticket, uid, agent_pk)
    with _transfers.using(agent_pk), contextlib.closing(await _in_thread(files.open_file, attachment)) as file:
        await send({"type": "http.response.start", "status": 200, "headers": _never_rendered(attachment)})
        with departure(receive) as gone:
            left = attachment.size if scope["method"] == "GET" else 0
            while left and not gone.done():
                piece = await _in_thread(files.read, file, min(left, _SENT_PIECE_BYTES))
                left -= len(piece)
                await send({"type": "http.response.body", "body": piece, "more_body": True})
    await send({"type": "http.response.body"})


async def _take_body(receive: Receive, arrival: files.Arrival) -> bool:
    """Whether it came to its end."""
    pending = bytearray()
    while (event := await receive())["type"] == "http.request":
        pending += event["body"]
        if len(pending) >= _PIECE_BYTES or not event["more_body"]:
            await _in_thread(arrival.add, bytes(pending))
            pending.clear()
        if not event["more_body"]:
            return True
    return False


def _never_rendered(attachment: Attachment) -> list[tuple[bytes, bytes]]:
    # The admin has the same origin, so the declared type is not repeated here.
    headers = {
        "content-type": "application/octet-stream",
        "content-length": str(attachment.size),
        "content-disposition": content_disposition_header(True, attachment.filename) or "attachment",
        "content-security-policy": "sandbox; default-src 'none'",
        "x-content-type-options": "nosniff",
        "cache-control": "no-store",
    }
    return [(name.encode(), value.encode()) for name, value in headers.items()]


async def _in_thread(function: Callable[..., R], *arguments: Any) -> R:
    return await asyncio.get_running_loop().run_in_executor(_threads, function, *arguments)
