import argparse
import functools
from collections.abc import Callable

from mesh.ledger.integrations import outbound
from mesh.ledger.operator import deliveries
from mesh.models import Delivery
from transit_site.commands.base import Actions, Options, count
from transit_site.commands.output import Report, Table
from transit_site.management.base import LedgerCommand, actor

Change = Callable[[list[Delivery], str], list[Delivery]]

_COLUMNS = ["id", "ts", "from", "to", "kind", "state", "reason"]
_CHANGES: dict[str, tuple[Change, str]] = {
    "requeue": (deliveries.requeue, "Deliver a message again, such as a dead letter"),
    "cancel": (deliveries.cancel, "Give up an open delivery; its sender is told"),
    "repost": (outbound.repost, "Post a reply again whose post is uncertain or failed"),
    "dismiss": (outbound.dismiss, "Leave an uncertain or failed post as it is"),
}


class DeliveryCommand(LedgerCommand):
    """See what became of messages, and step in."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        listing = actions.add("list", _list, "List deliveries, a row per recipient, newest first")
        listing.add_argument("--to", metavar="ADDRESS", help="an agent or a room")
        listing.add_argument("--state", type=str.lower, choices=Delivery.State.values, help="only those in this state")
        listing.add_argument("--limit", type=count, default=100, metavar="N", help="default 100; 0 for all")
        about_one = [actions.add("show", _show, "Show where a message is and why, its timeline and its envelope")]
        for name, (change, summary) in _CHANGES.items():
            about_one.append(actions.add(name, functools.partial(_apply, change), summary))
        for action in about_one:
            action.add_argument("id", metavar="ID", help="a tx_ or dlv_ id")
            action.add_argument("--to", metavar="ADDRESS", help="one recipient, where there are several")


def _list(options: Options) -> Report:
    listed = deliveries.list_deliveries(options.to, options.state, options.limit)
    return Report({"deliveries": listed}, Table(listed, _COLUMNS, "No deliveries."))


def _show(options: Options) -> Report:
    shown = [deliveries.details(delivery) for delivery in deliveries.find_deliveries(options.id, options.to)]
    parts: list[str | Table] = []
    for each in shown:
        parts.append(f"{each['id']} from {each['from']} to {each['to']}: {each['state']}\n{each['explanation']}\n")
        parts += [Table(each["timeline"], ["ts", "event", "detail"], ""), ""]
    return Report(shown[0] | {"deliveries": shown}, *parts, shown[0]["envelope"])


def _apply(change: Change, options: Options) -> Report:
    changed = [deliveries.summary(each) for each in change(deliveries.find_deliveries(options.id, options.to), actor())]
    return Report(changed[0] | {"deliveries": changed}, Table(changed, _COLUMNS, ""))
