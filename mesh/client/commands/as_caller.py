"""The commands that call tools as an agent, or as the operator."""

import argparse
import sys
from typing import Any

from mesh.client.command import CliCommand, Options
from mesh.client.daemon_client import call_daemon
from mesh.client.folder import data_folder


class CallerCommand(CliCommand):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--as-operator", action="store_true", help="act as operator@transit (the default in a person's terminal)"
        )

    def call(self, options: Options, tool: str, **arguments: Any) -> dict[str, Any]:
        hints = {"as_operator": options.as_operator, "terminal": sys.stderr.isatty()}
        return call_daemon(data_folder(), tool, arguments, **hints)
