"""Plain ASGI endpoints, for the routes that stream or carry messages, and cannot afford Django's handler."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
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


class WrongMethod(TransitError):
    def __init__(self, allowed: Sequence[str]) -> None:
        super().__init__("invalid_argument", f"This route takes {' or '.join(allowed)}.")
        self.allowed = allowed

    @property
    def status(self) -> int:
        return 405


class Challenge(TransitError):
    """A 401 that tells an OAuth client where to get a token."""

    def __init__(self, message: str, parameters: str) -> None:
        super().__init__("unauthorized", message)
        self.parameters = parameters


def require_method(method: str | None, allowed: Sequence[str]) -> None:
    if method not in allowed:
        raise WrongMethod(allowed)


def too_large(limit: int) -> TransitError:
    return TransitError("body_too_large", f"The request is over {limit:,} bytes; send less.")


def error_headers(error: TransitError) -> dict[str, str]:
    if isinstance(error, WrongMethod):
        return {"allow": ", ".join(error.allowed)}
    if isinstance(error, Challenge):
        return {"www-authenticate": f"Bearer {error.parameters}"}
    return {"www-authenticate": "Bearer"} if error.status == 401 else {}


async def read_body(receive: Receive, limit: int = limits.REQUEST_BYTES) -> bytes:
    body = bytearray()
    while True:
        event = await receive()
        body += event.get("body", b"")
        if len(body) > limit:
            raise too_large(limit)
        if not event.get("more_body"):
            return bytes(body)


async def respond_json(send: Send, status: int, value: object, headers: Mapping[str, str] | None = None) -> None:
    body = json.dumps(value).encode()
    standard = {
        "content-type": "application/json",
        "content-length": str(len(body)),
        "x-content-type-options": "nosniff",
    }
    encoded = [(name.encode(), text.encode()) for name, text in {**standard, **(headers or {})}.items()]
    await send({"type": "http.response.start", "status": status, "headers": encoded})
    await send({"type": "http.response.body", "body": body})


async def respond_error(send: Send, error: TransitError) -> None:
    await respond_json(send, error.status, {"error": error.as_dict()}, error_headers(error))


def endpoint(*methods: str) -> Callable[[Application], Application]:
    """Allows only these methods, and answers a failure with the `error` object."""

    def decorate(application: Application) -> Application:
        async def guarded(scope: Any, receive: Receive, send: Send) -> None:
            try:
                require_method(scope["method"], methods)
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
