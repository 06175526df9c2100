"""Downloading a file from Slack."""

import functools
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from adapters.connectors import network
from adapters.connectors.slack import api
from adapters.connectors.slack.content import SharedFile
from mesh.protocol.adapters.connectors import Outcome, ServiceError, Sink
from mesh.protocol.adapters.content import File

SCOPE = "files:read"
NO_SCOPE = f"The Slack app lacks the scope {SCOPE}; add it, and install the app again."

_DOMAINS = (".slack.com", ".slack-gov.com", ".slack-files.com")


class _FileInfo(Struct):
    file: SharedFile


async def download(api_url: str, token: str, file: File, sink: Sink) -> None:
    # Without the scope, Slack gives its sign-in page as if that were the file.
    if api.lacks_scope(await api.call(api_url, token, "auth.test"), SCOPE):
        raise ServiceError(Outcome.REFUSED, NO_SCOPE)
    url = file.source
    if "/" not in url:  # A file from another organisation comes as its id alone.
        url = (await api.call(api_url, token, "files.info", data={"file": file.source})).read(_FileInfo).file.url

    answer = await network.download(
        "Slack", url, sink, functools.partial(is_own, api_url), {"Authorization": f"Bearer {token}"}
    )
    advice = f"check that the app has the scope {SCOPE}"
    if not answer.ok:
        raise answer.error(advice if answer.status in (401, 403) else "")
    is_page = answer.headers.get("content-type", "").startswith("text/html")
    if is_page and "html" not in file.content_type and not file.name.lower().endswith((".html", ".htm")):
        raise ServiceError(Outcome.REFUSED, f"Slack gave a web page in its place; {advice}.")


def is_own(api_url: str, url: str) -> bool:
    parts = urlsplit(url)
    if not f".{parts.hostname}".endswith(_DOMAINS) or not network.same_server(url, f"https://{parts.hostname}"):
        return network.same_server(url, api_url)
    # With the token, a URL of the Web API would do something rather than give a file.
    return "api" not in unquote(parts.path).split("/")[:-1]
