import argparse
from pathlib import Path
from typing import Any

from mesh import __version__
from mesh.client import hub_http, trust
from mesh.client.enrolment import Enrolment, find_enrolment
from mesh.client.folder import DataFolder, data_folder
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import wire
from transit_site.commands.base import CliCommand, Options
from transit_site.commands.output import Report

_TIMEOUT_SECONDS = 15
_WORDS = trust.Words("--pin", "--ca", "--allow-http")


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
        url = trust.check_url(options.url, bool(options.pin or options.ca), options.allow_http, _WORDS)
        earlier = _replaceable_enrolment(folder, options.force)
        folder.create()  # before the code is used up
        hub = trust.establish(url, options.pin, options.ca, _WORDS)
        granted = _exchange_code(hub, options.code)
        hub._replace(**granted).save(folder)
        step = "restart `transit daemon`" if earlier else "start `transit daemon`, and run `transit install`"
        text = f"Enrolled as {granted['host']}. Now {step}."
        if certificate := hub.certificate_file(folder):
            text += f"\nOther programs, such as curl, can trust the hub by {certificate}."
        return Report({"host": granted["host"], "url": url, "certificate": certificate and str(certificate)}, text)


def _replaceable_enrolment(folder: DataFolder, force: bool) -> bool:
    if folder.hub_record.exists():
        raise TransitError("conflict", f"{folder.root} holds a hub; set another TRANSIT_DATA_DIR to join a mesh.")
    if not force and (enrolment := find_enrolment(folder)):
        message = f"This machine is enrolled as {enrolment.host} at {enrolment.url}; pass --force to replace that."
        raise TransitError("conflict", message)
    return folder.enrolment.exists()


def _exchange_code(hub: Enrolment, code: str) -> dict[str, Any]:
    request = {"code": code, "daemon_ver": __version__}
    with hub_http.request(hub, "POST", wire.ENROL_PATH, json=request, timeout=_TIMEOUT_SECONDS) as answer:
        try:
            granted = hub_http.read_json(answer)
            return {key: str(granted[key]) for key in ("device_token", "host_id", "host")}
        except (ValueError, KeyError, TypeError):
            raise hub_http.not_a_hub(hub.url, answer) from None
