"""Plain ASGI endpoints, for the routes that cannot afford Django's handler or must not share its threads."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any

from django.urls import re_path

from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from mesh.runtime.tasks import as_transit_error

Scope = Mapping[str, Any]
Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]
Application = Callable[[Any, Receive, Send], Awaitable[None]]


def route(pattern: str, application: Any) -> Any:
    """A line of a Channels URLRouter; `pattern` is a regular expression for the whole path."""
    return re_path(rf"(?s)^{pattern}\Z", application)


def header(scope: Scope, name: str) -> str:
    wanted = name.lower().encode()
    return next((value.decode("latin-1") for key, value in scope["headers"] if key == wanted), "")


def bearer_token(scope: Scope) -> str:
    return token_in(header(scope, "authorization"))


def token_in(authorization: str) -> str:
    scheme, _, token = authorization.strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


async def read_body(receive: Receive, limit: int = limits.REQUEST_BYTES) -> bytes:
    body = bytearray()
    while True:
        event = await receive()
        body += event.get("body", b"")
        if len(body) > limit:
            raise TransitError("body_too_large", f"The request is over {limit:,} bytes; send less.")
        if not event.get("more_body"):
            return bytes(body)


async def respond(
    send: Send, status: int, body: bytes, content_type: str, headers: Iterable[tuple[bytes, bytes]] = ()
) -> None:
    standard = [
        (b"content-type", content_type.encode()),
        (b"content-length", str(len(body)).encode()),
        (b"x-content-type-options", b"nosniff"),
    ]
    await send({"type": "http.response.start", "status": status, "headers": [*standard, *headers]})
    await send({"type": "http.response.body", "body": body})


async def respond_json(send: Send, status: int, value: object, headers: Iterable[tuple[bytes, bytes]] = ()) -> None:
    await respond(send, status, json.dumps(value).encode(), "application/json", headers)


async def respond_error(send: Send, error: TransitError) -> None:
    challenge = [(b"www-authenticate", b"Bearer")] if error.status == 401 else []
    await respond_json(send, error.status, {"error": error.as_dict()}, challenge)


def endpoint(*methods: str) -> Callable[[Application], Application]:
    """Allows only these methods, and answers a failure with the `error` object."""

    def decorate(application: Application) -> Application:
        async def guarded(scope: Any, receive: Receive, send: Send) -> None:
            if scope["method"] not in methods:
                error = TransitError("invalid_argument", f"This route takes {' or '.join(methods)}.", status=405)
                await respond_json(send, 405, {"error": error.as_dict()}, [(b"allow", ", ".join(methods).encode())])
                return
            try:
                await application(scope, receive, send)
            except Exception as failure:
                await respond_error(send, as_transit_error(failure))

        return guarded

    return decorate


@contextlib.contextmanager
def departure(receive: Receive, waking: asyncio.Event | None = None) -> Iterator[asyncio.Task[None]]:
    """A task that ends, and sets `waking`, when the client has gone. It discards what is left of the request."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        if waking:
            waking.set()

    task = asyncio.create_task(watch())
    try:
        yield task
    finally:
        task.cancel()
