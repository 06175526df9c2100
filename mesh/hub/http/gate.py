"""Host and Origin are checked here for every route, since most do not pass through Django's own check."""

from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http.request import split_domain_port, validate_host

from mesh.hub.http.asgi import Application, Receive, Scope, Send, header, respond_error
from mesh.protocol.errors import TransitError, invalid


def gated(application: Application) -> Application:
    async def gate(scope: Any, receive: Receive, send: Send) -> None:
        refusal = _refusal(scope)
        if not refusal:
            await application(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await respond_error(send, refusal)

    return gate


async def no_such_socket(scope: Scope, receive: Receive, send: Send) -> None:
    await send({"type": "websocket.close"})


def _refusal(scope: Scope) -> TransitError | None:
    host, origin = header(scope, "host").lower(), header(scope, "origin").lower()
    domain, _ = split_domain_port(host)
    if not domain or not validate_host(domain, settings.ALLOWED_HOSTS):
        return invalid("This hub is not known under that name; start it with --public-url set to the URL you use.")
    if origin and origin != settings.TRANSIT_URL and _authority(origin) != host:
        return TransitError("forbidden", "A page from another site made this request; open the hub's own URL.")
    return None


def _authority(origin: str) -> str:
    try:
        return urlsplit(origin).netloc
    except ValueError:
        return ""
