import argparse

from transit_site.commands.base import Actions, CliCommand, Options
from transit_site.commands.hub import call_operation
from transit_site.commands.output import Report, Table


class RequestCommand(CliCommand):
    """See who waits for whose answer, and call a request off."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        actions.add("list", _list, "List every open request, oldest first")
        cancel = actions.add("cancel", _cancel, "Call off an open request; its asker and its recipient are told")
        cancel.add_argument("id", metavar="ID", help="the request's id, such as tx_…")


def _list(options: Options) -> Report:
    listed = call_operation("request.list").result
    columns = ["id", "from", "to", "ts", "reply_by", "reason", "preview"]
    return Report(listed, Table(listed["requests"], columns, "No request is open."))


def _cancel(options: Options) -> Report:
    cancelled = call_operation("request.cancel", id=options.id).result
    return Report(cancelled, f"Cancelled the request {cancelled['id']}.")
