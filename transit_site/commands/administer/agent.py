import argparse
import json

from mesh.protocol.tools import PERMISSIONS
from transit_site.commands.base import Actions, CliCommand, Options, UsageError
from transit_site.commands.hub import Answer, call_operation
from transit_site.commands.output import Report, Table

_PERMISSIONS_HELP = f"all, or some of {', '.join(PERMISSIONS)}"
_COLUMNS = ["address", "permissions", "listed", "contacts", "created_at"]


class AgentCommand(CliCommand):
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
    permissions = _split_permissions(options.permissions)
    added = call_operation(
        "agent.add", name=options.name, permissions=permissions, contacts=options.contact, listed=options.listed
    )
    return _credential(added)


def _list(options: Options) -> Report:
    listed = call_operation("agent.list").result
    return Report(listed, Table(listed["agents"], _COLUMNS, "No guests yet; add one with `transit agent add NAME`."))


def _set(options: Options) -> Report:
    if options.permissions is None and options.listed is None:
        raise UsageError("Nothing to change; give --permissions, --listed or --no-listed.")
    permissions = None if options.permissions is None else _split_permissions(options.permissions)
    guest = call_operation("agent.set", name=options.name, permissions=permissions, listed=options.listed).result
    return Report(guest, Table([guest], _COLUMNS, ""))


def _rotate(options: Options) -> Report:
    return _credential(call_operation("agent.rotate", name=options.name))


def _revoke(options: Options) -> Report:
    revoked = call_operation("agent.revoke", name=options.name).result
    return Report(revoked, f"Revoked {revoked['address']}.")


def _split_permissions(typed: str) -> list[str]:
    """Reads a list as people type it, with `all` for every permission."""
    words = typed.lower().replace(",", " ").split()
    return list(PERMISSIONS) if words == ["all"] else words


def _credential(answer: Answer) -> Report:
    credential = answer.result
    return Report(
        credential,
        f"{credential['address']} has this token, which is not shown again:\n\n  {credential['token']}\n",
        "Paste this into its MCP configuration (.mcp.json, for Claude Code):\n",
        json.dumps(credential["mcp"], indent=2) + "\n",
        *answer.notes,
    )
