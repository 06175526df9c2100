import argparse

from transit_site.commands.base import CliCommand, Options
from transit_site.commands.hub import call_operation
from transit_site.commands.output import Report


class Screen(CliCommand):
    """Print what a started agent's window shows. It runs on the hub's machine, or on an operator host."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("address", metavar="ADDRESS", help="name@host, or a bare name")

    def run(self, options: Options) -> Report:
        shown = call_operation("screen", address=options.address).result
        return Report(shown, shown["text"])
