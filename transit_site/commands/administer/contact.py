import argparse

from transit_site.commands.base import Actions, CliCommand, Options
from transit_site.commands.hub import call_operation
from transit_site.commands.output import Report, Table


class ContactCommand(CliCommand):
    """See and decide the contact requests of any agent."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        actions.add("list", _list, "List the requests that wait for a decision")
        accept = actions.add("accept", _accept, "Accept a request, as its addressee would")
        reject = actions.add("reject", _reject, "Reject a request, as its addressee would")
        for action in (accept, reject):
            action.add_argument("id", metavar="ID", help="from `transit contact list`")
        add = actions.add("add", _add, "Make two agents contacts, with no request")
        add.add_argument("addresses", nargs=2, metavar="ADDRESS", help="agents or guests")


def _list(options: Options) -> Report:
    requests = call_operation("contact.list").result
    table = Table(requests["incoming"], ["request_id", "from", "to", "ts", "note"], "No request is pending.")
    return Report(requests, table)


def _accept(options: Options) -> Report:
    result = call_operation("contact.accept", id=options.id).result
    return Report(result, f"Accepted {result['request_id']}.")


def _reject(options: Options) -> Report:
    result = call_operation("contact.reject", id=options.id).result
    return Report(result, f"Rejected {result['request_id']}.")


def _add(options: Options) -> Report:
    first, second = options.addresses
    added = call_operation("contact.add", first=first, second=second).result
    return Report(added, f"{' and '.join(added['contacts'])} are contacts.")
