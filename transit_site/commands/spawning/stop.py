import argparse

from transit_site.commands.base import Options
from transit_site.commands.output import Report
from transit_site.commands.talk.as_caller import CallerCommand, find_caller


class Stop(CallerCommand):
    """Stop a started agent, as its starter or the operator. Its mail, its rooms and its worktree stay."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("address", metavar="ADDRESS", help="name@host, or a bare name")
        super().add_arguments(parser)

    def run(self, options: Options) -> Report:
        stopped = find_caller(options).call("stop_agent", address=options.address)
        return Report(stopped, f"Stopped {stopped['address']}.")
