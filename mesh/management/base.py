"""Makes Transit's commands Django management commands too."""

import getpass
import sys
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand
from django.db import InterfaceError, OperationalError

from mesh.client.command import CliCommand, Options, exit_status
from mesh.client.enrolment import require_hub
from mesh.client.output import Report
from mesh.ledger import presence, schema
from mesh.ledger.transactions import outage


class ManagementCommand(CliCommand, BaseCommand):
    requires_system_checks = []

    def run_from_argv(self, argv: list[str]) -> None:
        sys.exit(exit_status(lambda: self.main(argv[1], argv[2:]), argv))

    def handle(self, *arguments: Any, **options: Any) -> None:
        """Serves `call_command`."""
        if report := self.run(Options(**{"json": False} | options)):
            report.show(options.get("json", False))


class LedgerCommand(ManagementCommand):
    """A command that works on the ledger itself, on the hub's machine, whether or not the hub is running."""

    def run(self, options: Options) -> Report | None:
        try:
            open_ledger()
            return self.run_on_ledger(options)
        except (OperationalError, InterfaceError) as failure:
            raise outage(failure) from failure

    def run_on_ledger(self, options: Options) -> Report | None:
        return options.action(options)


def open_ledger() -> None:
    if not settings.TRANSIT["database_url"]:
        require_hub(settings.TRANSIT_FOLDER)
    schema.require_current()
    presence.drop_stale_links()  # a hub that was killed has not said that its hosts are gone


def actor() -> str:
    """Who is running the command, for the log of actions."""
    try:
        return f"{getpass.getuser()} (command line)"
    except (KeyError, OSError):
        return "command line"
