import argparse

from mesh.ledger.agents.lookup import find_agent, operator
from mesh.ledger.membership import contacts
from transit_site.commands.base import Actions, Options
from transit_site.commands.output import Report, Table
from transit_site.management.base import LedgerCommand


class ContactCommand(LedgerCommand):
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
    requests = contacts.list_contact_requests(operator())
    table = Table(requests["incoming"], ["request_id", "from", "to", "ts", "note"], "No request is pending.")
    return Report(requests, table)


def _accept(options: Options) -> Report:
    result = contacts.accept_contact_request(operator(), options.id)
    return Report(result, f"Accepted {result['request_id']}.")


def _reject(options: Options) -> Report:
    result = contacts.reject_contact_request(operator(), options.id)
    return Report(result, f"Rejected {result['request_id']}.")


def _add(options: Options) -> Report:
    first, second = map(find_agent, options.addresses)
    contacts.befriend(first, second)
    return Report({"contacts": [first.address, second.address]}, f"{first} and {second} are contacts.")
