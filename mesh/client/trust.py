"""Decides whom to take for the hub, before any secret is sent to it. It is slow to import."""

import hashlib
import re
import ssl
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from mesh.client.config import parse_origin
from mesh.client.enrolment import Enrolment
from mesh.client.hub_http import unreachable
from mesh.client.text_files import read_text
from mesh.protocol import limits
from mesh.protocol.addresses import is_loopback_url
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.text import quoted

_TIMEOUT_SECONDS = 15


class Words(NamedTuple):
    """Names the flags or the variables by which a user gives the trust, for the errors."""

    pin: str
    ca: str
    allow_http: str


def check_url(typed: str, has_certificate: bool, allows_http: bool, words: Words) -> str:
    try:
        url = parse_origin(typed)
    except ValueError:
        raise invalid(f"{quoted(typed)} is not a hub's URL; write one such as https://hub:8470.") from None
    if url.startswith("http:") and has_certificate:
        raise invalid(f"{words.pin} and {words.ca} need an https URL; take the one that the hub printed.")
    if url.startswith("http:") and not is_loopback_url(url) and not allows_http:
        step = f"use https, or {words.allow_http} on a private network"
        raise invalid(f"{url} would carry messages unencrypted; {step}.")
    return url


def establish(url: str, pin: str | None, ca: Path | None, words: Words) -> Enrolment:
    return Enrolment(
        url,
        pinned_certificate=_certificate_with_pin(url, pin, words) if pin else "",
        authority=_authority(ca) if ca else "",
    )


def _certificate_with_pin(url: str, typed: str, words: Words) -> str:
    pin = re.sub(r"^sha-?256[:=]|[\s:]", "", typed.strip().lower())
    if not re.fullmatch(r"[0-9a-f]{64}", pin):
        raise invalid(f"{words.pin} must be 64 hex digits; take them from the line that `transit host add` prints.")
    hub = urlsplit(url)
    try:
        certificate = ssl.get_server_certificate((hub.hostname or "", hub.port or 443), timeout=_TIMEOUT_SECONDS)
    except OSError as failure:
        raise unreachable(url, failure) from None
    if hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).hexdigest() != pin:
        message = f"The certificate of {url} does not match the pin, so no secret was sent; check both on the hub."
        raise TransitError("unauthorized", message)
    return certificate


def _authority(path: Path) -> str:
    blocks = re.findall(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", read_text(path, limits.MIB))
    authority = "\n".join(blocks).replace("\r", "")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=authority)
    except (ssl.SSLError, ValueError, TypeError):
        raise invalid(f"{path} holds no PEM certificate; give the authority's certificate.") from None
    return authority
