"""Requests to the hub over HTTP, under the trust that this machine has in it. It is slow to import."""

import contextlib
import json
import ssl
from collections.abc import Iterator
from typing import Any

import httpx

from mesh.client.enrolment import Enrolment
from mesh.protocol import limits
from mesh.protocol.errors import TransitError


@contextlib.contextmanager
def request(hub: Enrolment, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
    """Gives the hub's answer, with its body still to be read. An error or a broken connection is a TransitError."""
    try:
        # A secret goes straight to the hub, and through no proxy that the environment names.
        with (
            httpx.Client(verify=hub.tls() or False, trust_env=False) as client,
            client.stream(method, hub.url + path, **options) as answer,
        ):
            if not answer.is_success:
                raise _error_in(hub.url, answer)
            yield answer
    except (httpx.RequestError, httpx.InvalidURL) as failure:
        raise unreachable(hub.url, failure) from None


def unreachable(url: str, failure: BaseException) -> TransitError:
    """Explains a failed connection by the system's own error, which httpx wraps in errors of its own."""
    while not isinstance(failure, OSError) and (cause := failure.__cause__ or failure.__context__):
        failure = cause
    if isinstance(failure, ssl.SSLCertVerificationError):
        return TransitError(
            "unauthorized",
            f"The certificate of {url} is not trusted ({failure.verify_message}); pass the --pin that "
            "`transit host add` printed, or --ca with its authority (for a guest, set TRANSIT_PIN or TRANSIT_CA).",
        )
    reason = getattr(failure, "strerror", None) or str(failure) or type(failure).__name__
    return TransitError("hub_unavailable", f"Cannot reach {url} ({reason}); check the URL and the hub.")


def read_json(answer: httpx.Response, most_bytes: int = limits.REQUEST_BYTES) -> Any:
    """Raises ValueError for what is no JSON, or is longer than that."""
    return json.loads(next(answer.iter_bytes(most_bytes), b""))


def not_a_hub(url: str, answer: httpx.Response) -> TransitError:
    message = f"{url} answered {answer.status_code}, not as a hub does; check the URL, and any proxy before it."
    return TransitError("body_too_large" if answer.status_code == 413 else "hub_unavailable", message)


def _error_in(url: str, answer: httpx.Response) -> TransitError:
    try:
        return TransitError.from_dict(read_json(answer)["error"])
    except (ValueError, KeyError, TypeError):
        return not_a_hub(url, answer)
