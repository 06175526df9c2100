"""Brings the ledger and this machine's enrolment up to date. Django is set up by now."""

import socket

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils.encoding import force_bytes

from mesh.client.enrolment import Enrolment, find_enrolment
from mesh.client.folder import DataFolder, write_private
from mesh.hub.tasks import install_schedules
from mesh.ledger.agents.lookup import create_operator
from mesh.ledger.db import schema, search_index
from mesh.ledger.membership import hosts, presence
from mesh.protocol.addresses import host_name_for, parse_host
from mesh.protocol.errors import TransitError
from transit_site.server.address import Address


def prepare_ledger(folder: DataFolder) -> None:
    with schema.setting_up():
        schema.refuse_newer()
        _keep_key(folder)
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False)
        create_operator()
        install_schedules()
        search_index.build()
        # On PostgreSQL, links may be those of other hub processes.
        presence.drop_stale_links(presence.LEASE_SECONDS if settings.TRANSIT["database_url"] else 0)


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


def _keep_key(folder: DataFolder) -> None:
    if settings.TRANSIT["secret_key"] or folder.secret_key.exists():
        return
    if settings.TRANSIT["database_url"] and schema.has_served():
        raise TransitError(
            "not_set_up",
            "The database is that of a hub whose key is not in this folder; "
            "set TRANSIT_SECRET_KEY to that key, which is in its first data folder's secret.key.",
        )
    write_private(folder.secret_key, force_bytes(settings.SECRET_KEY))
