import argparse
import secrets
from typing import Any

import django

from mesh.client.command import CliCommand, Options
from mesh.client.config import load_config
from mesh.client.enrolment import find_enrolment
from mesh.client.folder import DataFolder, data_folder, read_record, write_private, write_record
from mesh.client.output import Report
from mesh.client.serve_options import add_serve_arguments
from mesh.protocol.addresses import parse_host
from mesh.protocol.errors import TransitError
from mesh.runtime import processes
from transit_site.server.address import Address, open_address


class Serve(CliCommand):
    """Run the hub, its admin, its background jobs and this machine's daemon. It sets itself up on first run.
    Bound beyond loopback with neither a certificate nor a public URL, it serves TLS under a certificate of its own."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_serve_arguments(parser)

    def run(self, options: Options) -> None:
        folder = data_folder()
        config = load_config(folder)
        options.name = options.name and parse_host(options.name)
        _claim(folder)
        address = open_address(folder, options, options.public_url or config["public_url"])
        if not config["secret_key"] and not folder.secret_key.exists():
            write_private(folder.secret_key, secrets.token_urlsafe(48).encode())
        record = read_record(folder.hub_record)
        record |= {"url": address.url, "public_url": options.public_url, "pin": address.pin}
        write_record(folder.hub_record, record)
        django.setup()  # its settings read the key and the record, so it comes after them
        _serve(folder, address, record, options)


def _claim(folder: DataFolder) -> None:
    if not folder.hub_record.exists() and (enrolment := find_enrolment(folder)):
        raise TransitError(
            "conflict",
            f"This machine is a host of the hub at {enrolment.url}; "
            "run `transit daemon`, or set another TRANSIT_DATA_DIR for a second mesh.",
        )
    processes.prepare_to_serve()
    folder.create()
    if not processes.take_lock(folder.hub_lock, patience_seconds=2):
        url = read_record(folder.hub_record).get("url", "its port")
        raise TransitError("conflict", f"A hub is already running from {folder.root}, at {url}; use that, or stop it.")


def _serve(folder: DataFolder, address: Address, record: dict[str, Any], options: Options) -> None:
    from mesh.ledger import sign_in
    from transit_site.server import setup
    from transit_site.server.hub import run_hub

    setup.prepare_ledger(folder)
    enrolment = None if options.no_daemon else setup.enrol_this_machine(folder, address, options.name)
    write_record(folder.hub_record, record | {"ready": True} | ({"host_id": enrolment.host_id} if enrolment else {}))
    host, link = enrolment and enrolment.host, sign_in.make_link()["url"]
    welcome = Report(
        {"url": address.url, "host": host, "admin": link},
        f"Transit is serving at {address.url}" + (f", and this machine is the host {host}." if host else "."),
        f"Its data is in {folder.root}.\n",
        f"Admin (this link works once, for 10 minutes; `transit admin` makes another):\n  {link}\n",
        "Next, in another terminal:",
        *(["  transit install         connects the agents on this machine"] if host else []),
        "  transit host add NAME   prints the line that joins another machine\n",
    )
    run_hub(folder, address, enrolment, ready=lambda: welcome.show(options.json))
