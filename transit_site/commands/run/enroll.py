import argparse
import hashlib
import json
import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx

from mesh import __version__
from mesh.client.config import parse_origin
from mesh.client.enrolment import Enrolment, find_enrolment
from mesh.client.folder import DataFolder, data_folder
from mesh.client.text_files import read_text
from mesh.protocol import limits, wire
from mesh.protocol.addresses import is_loopback_url
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.text import quoted
from transit_site.commands.base import CliCommand, Options
from transit_site.commands.output import Report

_TIMEOUT_SECONDS = 15


class Enroll(CliCommand):
    """Join this machine to a hub. `transit host add NAME`, on the hub, prints this whole line."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--url", required=True, help="the hub's URL")
        parser.add_argument("--code", required=True, help="the one-time code")
        parser.add_argument("--pin", metavar="SHA256", help="trust the hub's own certificate, by its fingerprint")
        parser.add_argument("--ca", type=Path, metavar="F", help="trust this certificate authority (PEM)")
        parser.add_argument("--force", action="store_true", help="replace this machine's present enrolment")
        parser.add_argument("--allow-http", action="store_true", help="allow plain http beyond loopback")

    def run(self, options: Options) -> Report:
        folder = data_folder()
        url = _hub_url(options)
        earlier = _replaceable_enrolment(folder, options.force)
        folder.create()  # before the code is used up
        try:
            trust = Enrolment(
                url,
                pinned_certificate=_certificate_with_pin(url, options.pin) if options.pin else "",
                authority=_authority(options.ca) if options.ca else "",
            )
            granted = _exchange_code(trust, options.code)
        except (OSError, httpx.RequestError, httpx.InvalidURL) as failure:
            raise _unreachable(url, failure) from None
        trust._replace(**granted).save(folder)
        step = "restart `transit daemon`" if earlier else "start `transit daemon`, and run `transit install`"
        return Report({"host": granted["host"], "url": url}, f"Enrolled as {granted['host']}. Now {step}.")


def _hub_url(options: Options) -> str:
    try:
        url = parse_origin(options.url)
    except ValueError:
        raise invalid(f"{quoted(options.url)} is not a hub's URL; write one such as https://hub:8470.") from None
    if url.startswith("http:") and (options.pin or options.ca):
        raise invalid("--pin and --ca need an https URL; paste the line that `transit host add` printed.")
    if url.startswith("http:") and not is_loopback_url(url) and not options.allow_http:
        raise invalid(f"{url} would carry messages unencrypted; use https, or --allow-http on a private network.")
    return url


def _replaceable_enrolment(folder: DataFolder, force: bool) -> bool:
    if folder.hub_record.exists():
        raise TransitError("conflict", f"{folder.root} holds a hub; set another TRANSIT_DATA_DIR to join a mesh.")
    if not force and (enrolment := find_enrolment(folder)):
        message = f"This machine is enrolled as {enrolment.host} at {enrolment.url}; pass --force to replace that."
        raise TransitError("conflict", message)
    return folder.enrolment.exists()


def _certificate_with_pin(url: str, typed: str) -> str:
    pin = re.sub(r"^sha-?256[:=]|[\s:]", "", typed.strip().lower())
    if not re.fullmatch(r"[0-9a-f]{64}", pin):
        raise invalid("--pin must be 64 hex digits; paste the line that `transit host add` printed.")
    hub = urlsplit(url)
    certificate = ssl.get_server_certificate((hub.hostname or "", hub.port or 443), timeout=_TIMEOUT_SECONDS)
    if hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).hexdigest() != pin:
        message = f"The certificate of {url} does not match the pin, so the code was not sent; check both on the hub."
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


def _exchange_code(trust: Enrolment, code: str) -> dict[str, Any]:
    request = {"code": code, "daemon_ver": __version__}
    # The code goes straight to the hub, and through no proxy that the environment names.
    with (
        httpx.Client(verify=trust.tls() or False, trust_env=False, timeout=_TIMEOUT_SECONDS) as client,
        client.stream("POST", trust.url + wire.ENROL_PATH, json=request) as response,
    ):
        body = next(response.iter_bytes(limits.REQUEST_BYTES), b"")
    status = response.status_code
    try:
        answer = json.loads(body)
        if status == 200:
            return {key: str(answer[key]) for key in ("device_token", "host_id", "host")}
        error = TransitError.from_dict(answer["error"])
    except (ValueError, KeyError, TypeError):
        error = TransitError("hub_unavailable", f"{trust.url} answered {status}, not as a hub does; check the URL.")
    raise error


def _unreachable(url: str, failure: BaseException) -> TransitError:
    """Explains a failed connection by the system's own error, which httpx wraps in errors of its own."""
    while not isinstance(failure, OSError) and (cause := failure.__cause__ or failure.__context__):
        failure = cause
    if isinstance(failure, ssl.SSLCertVerificationError):
        return TransitError(
            "unauthorized",
            f"The certificate of {url} is not trusted ({failure.verify_message}); "
            "pass the --pin that `transit host add` printed, or --ca with its authority.",
        )
    reason = getattr(failure, "strerror", None) or failure
    return TransitError("hub_unavailable", f"Cannot reach {url} ({reason}); check the URL and the hub.")
