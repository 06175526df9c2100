import argparse

from transit_site.commands.base import Actions, CliCommand, Options
from transit_site.commands.hub import call_operation
from transit_site.commands.output import Report, Table


class AlertCommand(CliCommand):
    """See what is amiss, and dismiss what you leave as it is."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        actions.add("list", _list, "List the alerts that nobody has dismissed")
        dismiss = actions.add("dismiss", _dismiss, "Take one off Needs attention, until it happens again")
        dismiss.add_argument("alert", metavar="ALERT", help="its kind, such as loop")
        dismiss.add_argument("about", metavar="ABOUT", help="what it is about, as listed, or its key")


def _list(options: Options) -> Report:
    listed = call_operation("alert.list").result
    return Report(listed, Table(listed["alerts"], ["alert", "about", "key"], "There are no alerts."))


def _dismiss(options: Options) -> Report:
    dismissed = call_operation("alert.dismiss", alert=options.alert, about=options.about).result
    return Report(dismissed, f"Dismissed the alert about {dismissed['about']}, until it happens again.")
