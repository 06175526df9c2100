"""Brings the ledger and this machine's enrolment up to date. Django is set up by now."""

import contextlib
import socket
import sqlite3
import time

from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from mesh.client.enrolment import Enrolment, find_enrolment
from mesh.client.folder import DataFolder
from mesh.hub.tasks import install_schedules
from mesh.ledger import hosts, presence, schema
from mesh.ledger.routing import create_operator
from mesh.protocol.addresses import host_name_for, parse_host
from mesh.protocol.errors import TransitError
from transit_site.server.address import Address


def prepare_ledger(folder: DataFolder) -> None:
    schema.refuse_newer()
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        if schema.applied_migrations():
            _back_up(folder)
        call_command("migrate", verbosity=0, interactive=False)
    create_operator()
    install_schedules()
    presence.drop_stale_links(lease_seconds=0)


def enrol_this_machine(folder: DataFolder, address: Address, asked_name: str | None) -> Enrolment:
    enrolment = find_enrolment(folder)
    host = hosts.authenticate(enrolment.device_token) if enrolment else None
    name = (
        parse_host(asked_name) if asked_name else enrolment.host if enrolment else host_name_for(socket.gethostname())
    )
    if host and not host.revoked_at and host.name != name:
        message = f"This machine is the host {host}; leave out --name, or first run `transit host revoke {host}`."
        raise TransitError("conflict", message)
    if not enrolment or not host or host.revoked_at:
        granted = hosts.enrol_own_host(name)
        enrolment = Enrolment("", name, granted["host_id"], granted["device_token"])
    certificate = address.certificate.pem if address.certificate else ""
    enrolment = enrolment._replace(url=address.local_url, pinned_certificate=certificate)
    enrolment.save(folder)
    return enrolment


def _back_up(folder: DataFolder) -> None:
    folder.backups.mkdir(exist_ok=True)
    copy = folder.backups / f"before-upgrade-{time.strftime('%Y%m%d-%H%M%S')}.sqlite3"
    with contextlib.closing(sqlite3.connect(copy)) as target:
        connection.connection.backup(target)
