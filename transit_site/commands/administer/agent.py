import argparse
import json
from typing import Any

from django.conf import settings

from mesh.ledger.membership import guests
from mesh.protocol.addresses import is_loopback_url
from mesh.protocol.tools import PERMISSIONS
from transit_site.commands.base import Actions, Options, UsageError
from transit_site.commands.output import Report, Table
from transit_site.management.base import LedgerCommand

_PERMISSIONS_HELP = f"all, or some of {', '.join(PERMISSIONS)}"
_COLUMNS = ["address", "permissions", "listed", "contacts", "created_at"]


class AgentCommand(LedgerCommand):
    """Manage guests: agents that have a token and no daemon."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        add = actions.add("add", _add, "Make the guest NAME@guest, and print its token and MCP configuration")
        add.add_argument("--permissions", default="all", metavar="A,B", help=f"{_PERMISSIONS_HELP} (default: all)")
        add.add_argument(
            "--contact",
            action="append",
            default=[],
            metavar="ADDRESS",
            help="an agent that it may write to, and the reverse; may be repeated",
        )
        add.add_argument("--listed", action="store_true", help="show it in the public directory")
        actions.add("list", _list, "List the guests")
        change = actions.add("set", _set, "Change a guest's permissions or listing; its token stays")
        change.add_argument("--permissions", metavar="A,B", help=_PERMISSIONS_HELP)
        change.add_argument("--listed", action=argparse.BooleanOptionalAction, help="show it in the public directory")
        rotate = actions.add("rotate", _rotate, "Replace a guest's token; its inbox and contacts stay")
        revoke = actions.add("revoke", _revoke, "End a guest for good; its open mail becomes dead letters")
        for action in (add, change, rotate, revoke):
            action.add_argument("name", metavar="NAME", help="the guest is NAME@guest")


def _add(options: Options) -> Report:
    permissions = guests.split_permissions(options.permissions)
    return _credential(guests.add(options.name, permissions, options.contact, options.listed))


def _list(options: Options) -> Report:
    listed = guests.list_guests()
    return Report({"agents": listed}, Table(listed, _COLUMNS, "No guests yet; add one with `transit agent add NAME`."))


def _set(options: Options) -> Report:
    if options.permissions is None and options.listed is None:
        raise UsageError("Nothing to change; give --permissions, --listed or --no-listed.")
    permissions = None if options.permissions is None else guests.split_permissions(options.permissions)
    guest = guests.describe(guests.change(options.name, permissions, options.listed))
    return Report(guest, Table([guest], _COLUMNS, ""))


def _rotate(options: Options) -> Report:
    return _credential(guests.rotate(options.name))


def _revoke(options: Options) -> Report:
    guest = guests.revoke(options.name)
    return Report({"address": guest.address}, f"Revoked {guest}.")


def _credential(credential: dict[str, Any]) -> Report:
    lines = [
        f"{credential['address']} has this token, which is not shown again:\n\n  {credential['token']}\n",
        "Paste this into its MCP configuration (.mcp.json, for Claude Code):\n",
        json.dumps(credential["mcp"], indent=2) + "\n",
        f"Its skill is at {settings.TRANSIT_URL}/skill.md.",
    ]
    if is_loopback_url(settings.TRANSIT_URL):
        lines.append("This hub listens on loopback only. For another machine, restart it with --public-url.")
    elif settings.TRANSIT_HUB.get("pin"):
        certificate = settings.TRANSIT_FOLDER.certificate
        lines.append(f"The hub has a certificate of its own, so give the guest {certificate} to trust.")
    return Report(credential, *lines)
