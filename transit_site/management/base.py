"""Makes Transit's commands Django management commands too."""

import fcntl
import getpass
import sys
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand
from django.db import InterfaceError, OperationalError

from mesh.client.enrolment import require_hub
from mesh.ledger.db import schema
from mesh.ledger.db.transactions import outage
from mesh.ledger.membership import presence
from transit_site.commands.base import CliCommand, Options, exit_status
from transit_site.commands.output import Report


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
    # A hub that was killed has not said that its hosts are gone.
    presence.drop_stale_links(0 if _hub_is_surely_stopped() else presence.LEASE_SECONDS)


def _hub_is_surely_stopped() -> bool:
    """A hub on SQLite is one process, which holds the lock. On PostgreSQL there may be others, anywhere."""
    if settings.TRANSIT["database_url"]:
        return False
    try:
        with settings.TRANSIT_FOLDER.hub_lock.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def actor() -> str:
    """Who is running the command, for the log of actions."""
    try:
        return f"{getpass.getuser()} (command line)"
    except (KeyError, OSError):
        return "command line"
