import argparse

from transit_site.commands.base import Actions, CliCommand, Options
from transit_site.commands.hub import call_operation
from transit_site.commands.output import Report, Table


class HostCommand(CliCommand):
    """Add, list and revoke the machines of the mesh."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        add = actions.add("add", _add, "Print the line that enrols another machine; it works once, for 15 minutes")
        add.add_argument("name", metavar="NAME", help="the part of its agents' addresses after the @")
        add.add_argument(
            "--operator", action="store_true", help="let it act as the operator, and run the hub's commands"
        )
        actions.add("list", _list, "List the hosts")
        revoke = actions.add("revoke", _revoke, "Cut a host off for good; its agents' open mail becomes dead letters")
        revoke.add_argument("name", metavar="NAME", help="from `transit host list`")


def _add(options: Options) -> Report:
    invitation, notes = call_operation("host.add", name=options.name, operator=options.operator)
    heading = f"On {invitation['host']}, within 15 minutes, run:\n"
    return Report(invitation, heading, f"  {invitation['command']}\n", *notes)


def _list(options: Options) -> Report:
    listed = call_operation("host.list").result
    columns = ["host", "state", "agents", "operator", "version", "seen_at"]
    return Report(listed, Table(listed["hosts"], columns, "No hosts yet; add one with `transit host add NAME`."))


def _revoke(options: Options) -> Report:
    revoked, notes = call_operation("host.revoke", name=options.name)
    return Report(revoked, f"Revoked {revoked['host']}.", *notes)
