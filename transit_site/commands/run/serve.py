import argparse
import contextlib
import fcntl
import os
from collections.abc import Iterator

import django
from django.conf import settings

from mesh.client.config import load_config
from mesh.client.enrolment import Enrolment, find_enrolment
from mesh.client.folder import DataFolder, data_folder, read_record, write_record
from mesh.client.start_up import loading
from mesh.protocol.addresses import parse_host
from mesh.protocol.errors import TransitError
from mesh.runtime import processes
from transit_site.commands.base import CliCommand, Options
from transit_site.commands.output import Report
from transit_site.commands.run.serve_options import add_serve_arguments
from transit_site.server.address import Address, open_address


class Serve(CliCommand):
    """Run the hub, its console, its background jobs and this machine's daemon. It sets itself up on first run.
    Bound beyond loopback with neither a certificate nor a public URL, it serves TLS under a certificate of its own."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_serve_arguments(parser)

    def run(self, options: Options) -> None:
        folder = data_folder()
        config = load_config(folder)
        options.name = options.name and parse_host(options.name)
        _claim(folder, is_one_of_several=bool(options.no_daemon and config["database_url"] and config["redis_url"]))
        with _taking_turns(folder):
            address = open_address(folder, options, options.public_url or config["public_url"])
            enrolment = _set_up(folder, address, options)
        _serve(folder, address, enrolment, options)


def _claim(folder: DataFolder, is_one_of_several: bool) -> None:
    if not folder.hub_record.exists() and (enrolment := find_enrolment(folder)):
        raise TransitError(
            "conflict",
            f"This machine is a host of the hub at {enrolment.url}; "
            "run `transit daemon`, or set another TRANSIT_DATA_DIR for a second mesh.",
        )
    processes.prepare_to_serve()
    folder.create()
    if not is_one_of_several and not processes.take_lock(folder.hub_lock, timeout_seconds=2):
        url = read_record(folder.hub_record).get("url", "its port")
        raise TransitError(
            "conflict",
            f"A hub is already running from {folder.root}, at {url}; use that, or stop it "
            "(a further process needs --no-daemon, TRANSIT_DATABASE_URL and TRANSIT_REDIS_URL).",
        )


@contextlib.contextmanager
def _taking_turns(folder: DataFolder) -> Iterator[None]:
    """Processes that start together in one folder must come to the same key and certificate."""
    descriptor = os.open(folder.root, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # a network file system may not lock folders
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _set_up(folder: DataFolder, address: Address, options: Options) -> Enrolment | None:
    record = read_record(folder.hub_record)
    record |= {"url": address.url, "public_url": options.public_url, "pin": address.pin}
    record["certificate"] = str(address.certificate.chain.absolute()) if address.certificate else None
    write_record(folder.hub_record, record)
    with loading():
        django.setup()  # its settings read the record
        from mesh.hub.writer import guarded
        from transit_site.server import setup

    guarded(lambda: setup.prepare_ledger(folder))
    enrolment = None if options.no_daemon else setup.enrol_this_machine(folder, address, options.name)
    record |= {"ready": True} | ({"host_id": enrolment.host_id} if enrolment else {})
    write_record(folder.hub_record, record)
    settings.TRANSIT_HUB = record
    return enrolment


def _serve(folder: DataFolder, address: Address, enrolment: Enrolment | None, options: Options) -> None:
    with loading():
        from mesh.ledger.operator import sign_in
        from transit_site.server.hub import run_hub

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
