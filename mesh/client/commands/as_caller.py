"""The commands that call tools as an agent, or as the operator."""

import argparse
import sys
from typing import Any

from mesh.client.command import CliCommand, Options
from mesh.client.daemon_client import call_daemon
from mesh.client.enrolment import find_enrolment
from mesh.client.folder import DataFolder, data_folder
from mesh.protocol.errors import TransitError


class CallerCommand(CliCommand):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--as-operator", action="store_true", help="act as operator@transit (the default in a person's terminal)"
        )

    def call(self, options: Options, tool: str, **arguments: Any) -> dict[str, Any]:
        if options.as_operator:
            return call_daemon_as_operator(data_folder(), tool, arguments)
        try:
            return call_daemon(data_folder(), tool, arguments, terminal=sys.stderr.isatty())
        except TransitError as error:
            if error.code != "no_identity":
                raise
            message = (
                "Transit cannot tell which session runs this; pass --as-operator, set TRANSIT_AGENT_NAME, "
                "or run `transit install` and restart the harness."
            )
            raise TransitError(error.code, message) from None


def call_daemon_as_operator(folder: DataFolder, method: str, params: dict[str, Any] | None = None) -> Any:
    """A machine that may not act as the operator says where the hub is."""
    try:
        return call_daemon(folder, method, params, as_operator=True)
    except TransitError as error:
        if error.code != "forbidden" or not (enrolment := find_enrolment(folder)):
            raise
        raise TransitError(error.code, f"{error.message.removesuffix('.')} (the hub is {enrolment.url}).") from None
