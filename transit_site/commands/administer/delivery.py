import argparse
import functools

from mesh.protocol.text import one_line
from transit_site.commands.base import Actions, CliCommand, Options, count
from transit_site.commands.hub import call_operation
from transit_site.commands.output import Report, Table

_COLUMNS = ["id", "ts", "from", "to", "kind", "state", "reason"]
_CHANGES = {
    "requeue": "Deliver a message again, such as a dead letter",
    "cancel": "Give up an open delivery; its sender is told",
    "repost": "Post again to a chat service what is uncertain or failed",
    "dismiss": "Leave a dead letter, an uncertain or failed post, or a long wait as it is",
    "read": "Mark a message or notice for the operator as read",
}
STATES = ("queued", "injected", "read", "replied", "handled", "dead")


class DeliveryCommand(CliCommand):
    """See what became of messages, and step in."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        listing = actions.add("list", _list, "List deliveries, a row per recipient, newest first")
        listing.add_argument("--to", metavar="ADDRESS", help="an agent or a room")
        listing.add_argument("--state", type=str.lower, choices=STATES, help="only those in this state")
        listing.add_argument("--limit", type=count, default=100, metavar="N", help="default 100; 0 for all")
        about_one = [actions.add("show", _show, "Show where a message is and why, its timeline and its envelope")]
        for name, summary in _CHANGES.items():
            about_one.append(actions.add(name, functools.partial(_change, f"delivery.{name}"), summary))
        for action in about_one:
            action.add_argument("id", metavar="ID", help="a tx_ or dlv_ id")
            action.add_argument("--to", metavar="ADDRESS", help="one recipient, where there are several")


def _list(options: Options) -> Report:
    listed = call_operation("delivery.list", to=options.to, state=options.state, limit=options.limit).result
    return Report(listed, Table(listed["deliveries"], _COLUMNS, "No deliveries."))


def _show(options: Options) -> Report:
    shown = call_operation("delivery.show", id=options.id, to=options.to).result
    parts: list[str | Table] = []
    for each in shown["deliveries"]:
        parts.append(f"{each['id']} from {each['from']} to {each['to']}: {each['state']}\n{each['explanation']}\n")
        parts += [*map(_step_line, each["timeline"]), ""]
    return Report(shown, *parts, shown["envelope"])


def _step_line(step: dict[str, str]) -> str:
    words = step.get("words") or f"{step['event']} {step['detail']}"  # An older hub gives no words.
    return f"{step['ts']}  {one_line(words)}"


def _change(operation: str, options: Options) -> Report:
    changed = call_operation(operation, id=options.id, to=options.to).result
    return Report(changed, Table(changed["deliveries"], _COLUMNS, ""))
