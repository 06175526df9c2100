"""daphne holds a whole request, and a whole response, in memory. This request class limits one and paces both.

It leans on the insides of daphne and Twisted, which is why daphne's version has an upper bound.
"""

import asyncio
import contextlib
import io
import json
from typing import Any
from urllib.parse import unquote

from daphne.http_protocol import WebRequest

from mesh.hub.http.asgi import Receive, Send
from mesh.hub.http.attachments import declared_size
from mesh.protocol import limits
from mesh.protocol.errors import TransitError

_PIECES_AHEAD = 16  # of at most 64 KiB each
_STALL_SECONDS = 60
# Most clients read nothing until they have sent everything, so after an early answer this much is taken and dropped.
_LINGER_BYTES, _LINGER_SECONDS = 8 * limits.MIB, 5


class PacedRequest(WebRequest):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._limit, self._received = limits.REQUEST_BYTES, 0
        self._is_upload = self._body_has_ended = False
        self._linger: asyncio.TimerHandle | None = None
        self._writable = asyncio.Event()
        self._writable.set()

    # What Twisted calls as a request comes in.

    def gotLength(self, length: int | None) -> None:
        channel = self.channel
        self.method, self.uri, self.clientproto = channel._command, channel._path, channel._version
        self.path = self.uri.partition(b"?")[0]
        self.content = io.BytesIO()
        try:
            size = declared_size(self.method.decode("latin-1"), unquote(self.path.decode("latin-1")))
        except TransitError as error:
            self._refuse(error)
            return
        if size is not None:
            self._limit, self._is_upload = size, True
        if length and length > self._limit:
            self._refuse(self._too_large())
        elif self._is_upload:
            self._start_without_body()
        else:
            super().gotLength(length)

    def handleContentChunk(self, data: bytes) -> None:
        self._received += len(data)
        if self._linger:
            if self._received > _LINGER_BYTES:
                self._abort()
        elif self._received > self._limit:
            self._refuse(self._too_large())
        elif self._is_upload:
            self.application_queue.put_nowait({"type": "http.request", "body": data, "more_body": True})
            if self.application_queue.qsize() >= _PIECES_AHEAD:
                self.transport.pauseProducing()
        else:
            super().handleContentChunk(data)

    def requestReceived(self, command: bytes, path: bytes, version: bytes) -> None:
        self._body_has_ended = True
        if self._linger:
            self._linger.cancel()
            self.finish()
        elif self._is_upload:
            self.application_queue.put_nowait({"type": "http.request", "body": b"", "more_body": False})
        else:
            super().requestReceived(command, path, version)

    def connectionLost(self, reason: Any) -> None:
        if self._linger:
            self._linger.cancel()
        self._writable.set()
        super().connectionLost(reason)

    # What Twisted calls as the response goes out.

    def pauseProducing(self) -> None:
        self._writable.clear()

    def resumeProducing(self) -> None:
        self._writable.set()

    stopProducing = resumeProducing

    # The application's side.

    async def receive(self, receive: Receive) -> Any:
        if self._is_upload and not self._disconnected and self.application_queue.empty():
            self.transport.resumeProducing()
        return await receive()

    async def send(self, send: Send, event: Any) -> None:
        if self._linger or self.finished or self._disconnected:
            return
        if event["type"] == "http.response.start" and self._response_started:
            self._abort()  # a failure in the middle of a response, which must not pass for its end
            return
        if event.get("more_body") and not self.producer:
            self.registerProducer(self, True)
        await send(event)
        if event.get("more_body") and not self._writable.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._writable.wait(), _STALL_SECONDS)
                return
            self._abort()

    def handle_reply(self, message: Any) -> None:
        if message["type"] == "http.response.start" and not self._body_has_ended:
            self.channel.persistent = False
            self.setHeader(b"connection", b"close")
        super().handle_reply(message)

    def handle_exception(self, exception: BaseException) -> None:
        if self._response_started:
            self._abort()  # daphne would start a second response, and fail so that it never tidies up again
        else:
            super().handle_exception(exception)

    def finish(self) -> None:
        if self.producer:
            self.unregisterProducer()
        if self._body_has_ended:
            super().finish()
            return
        if self.application_queue:
            self.send_disconnect()
        self._received = 0
        self._linger = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._abort)
        self.transport.resumeProducing()

    def _start_without_body(self) -> None:
        self.requestHeaders.removeHeader(b"upgrade")
        self.process()
        if self.application_queue:
            self.application_queue.get_nowait()  # daphne has queued the end of an empty body

    def _refuse(self, error: TransitError) -> None:
        self.requestHeaders.removeHeader(b"expect")  # or Twisted would go on to ask for the body
        body = json.dumps({"error": error.as_dict()}).encode()
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        self.handle_reply({"type": "http.response.start", "status": error.status, "headers": headers})
        self.handle_reply({"type": "http.response.body", "body": body})

    def _too_large(self) -> TransitError:
        step = "PUT the bytes that you declared" if self._is_upload else "send less, or use an attachment"
        return TransitError("body_too_large", f"The request is over {self._limit:,} bytes; {step}.")

    def _abort(self) -> None:
        if not self._disconnected and not self.finished:
            self.transport.abortConnection()
