import argparse

from django.conf import settings

from mesh.ledger.membership import hosts
from mesh.protocol.addresses import is_loopback_url
from transit_site.commands.base import Actions, Options
from transit_site.commands.output import Report, Table
from transit_site.management.base import LedgerCommand


class HostCommand(LedgerCommand):
    """Add, list and revoke the machines of the mesh."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        add = actions.add("add", _add, "Print the line that enrols another machine; it works once, for 15 minutes")
        add.add_argument("name", metavar="NAME", help="the part of its agents' addresses after the @")
        add.add_argument("--operator", action="store_true", help="let it use --as-operator, tail and admin")
        actions.add("list", _list, "List the hosts")
        revoke = actions.add("revoke", _revoke, "Cut a host off for good; its agents' open mail becomes dead letters")
        revoke.add_argument("name", metavar="NAME", help="from `transit host list`")


def _add(options: Options) -> Report:
    invitation = hosts.invite(options.name, options.operator)
    lines = [
        f"On {invitation['host']}, within 15 minutes, run:\n",
        f"  {invitation['command']}\n",
        "Then start `transit daemon` there.",
    ]
    if is_loopback_url(settings.TRANSIT_URL):
        lines.append(
            "This hub listens on loopback only. For another machine, use an SSH tunnel, "
            "or restart it with `transit serve --bind 0.0.0.0` and add the host again."
        )
    return Report(invitation, *lines)


def _list(options: Options) -> Report:
    listed = hosts.list_hosts()
    columns = ["host", "state", "agents", "operator", "version", "seen_at"]
    return Report({"hosts": listed}, Table(listed, columns, "No hosts yet; add one with `transit host add NAME`."))


def _revoke(options: Options) -> Report:
    host = hosts.revoke(options.name)
    return Report({"host": host.name}, f"Revoked {host}.")
