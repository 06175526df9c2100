import argparse

from transit_site.commands.base import Actions, CliCommand, Options
from transit_site.commands.hub import call_operation
from transit_site.commands.output import Report, Table


class RequestCommand(CliCommand):
    """See who waits for whose answer."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        Actions(parser).add("list", _list, "List every open request, oldest first")


def _list(options: Options) -> Report:
    listed = call_operation("request.list").result
    columns = ["id", "from", "to", "ts", "reply_by", "reason", "preview"]
    return Report(listed, Table(listed["requests"], columns, "No request is open."))
