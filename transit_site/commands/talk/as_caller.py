"""The commands that call tools as an agent, or as the operator."""

import argparse
import os
import sys
from collections.abc import Callable
from typing import Any

from mesh.client.daemon_client import call_daemon
from mesh.client.enrolment import find_enrolment, has_ledger
from mesh.client.folder import DataFolder, data_folder
from mesh.protocol.errors import TransitError
from transit_site.commands.base import CliCommand, Options
from transit_site.commands.hub import set_up_django

Show = Callable[[dict[str, Any]], object]


class CallerCommand(CliCommand):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--as-operator", action="store_true", help="act as operator@transit (the default in a person's terminal)"
        )

    def call(self, options: Options, tool: str, show: Show | None = None, **arguments: Any) -> dict[str, Any]:
        """Calls the tool, and gives its result to `show` before the daemon hears that it has been shown.

        On the hub's machine the operator needs no daemon, and no running hub.
        """
        try:
            if not options.as_operator:
                return self._call_as_session(tool, arguments, show)
            result = call_daemon_as_operator(data_folder(), tool, arguments)
        except TransitError as error:
            if error.code != "daemon_unavailable" or not _may_use_the_ledger(options):
                raise
            set_up_django()
            from transit_site.commands import ledger

            result = ledger.call_tool_as_operator(tool, arguments)
        if show:
            show(result)
        return result

    def _call_as_session(self, tool: str, arguments: dict[str, Any], show: Show | None) -> dict[str, Any]:
        try:
            return call_daemon(data_folder(), tool, arguments, show, terminal=_is_in_a_persons_terminal())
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


def _may_use_the_ledger(options: Options) -> bool:
    return (options.as_operator or _is_in_a_persons_terminal()) and has_ledger(data_folder())


def _is_in_a_persons_terminal() -> bool:
    """The daemon judges this too, but it may be stopped, or be of a release that knows fewer harnesses."""
    if not sys.stderr.isatty():
        return False
    from adapters.harnesses import HARNESSES
    from mesh.daemon.sessions.processes import KnownHarnesses, may_be_a_person

    ancestors = KnownHarnesses(HARNESSES.values()).ancestry(os.getpid())
    return may_be_a_person(ancestors, os.environ.get("TRANSIT_AGENT_NAME", ""))
