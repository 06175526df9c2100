"""Makes Transit's commands Django management commands too."""

import sys
from typing import Any

from django.core.management.base import BaseCommand

from transit_site.commands.base import CliCommand, Options, exit_status


class ManagementCommand(CliCommand, BaseCommand):
    requires_system_checks = []

    def run_from_argv(self, argv: list[str]) -> None:
        sys.exit(exit_status(lambda: self.main(argv[1], argv[2:]), argv))

    def handle(self, *arguments: Any, **options: Any) -> None:
        """Serves `call_command`."""
        if report := self.run(Options(**{"json": False} | options)):
            report.show(options.get("json", False))
