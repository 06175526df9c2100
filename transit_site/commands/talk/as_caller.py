"""Whom a command acts as: the session that runs it, the operator, or the guest whose token it was given."""

import argparse
import os
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any, Protocol

from mesh.client.daemon_client import call_daemon
from mesh.client.enrolment import Enrolment, find_enrolment, has_ledger, hubs_own_certificate, require_enrolment
from mesh.client.folder import DataFolder, data_folder, read_record
from mesh.protocol.errors import TransitError
from mesh.protocol.tools import TOOLS
from transit_site.commands.base import CliCommand, Options, UsageError
from transit_site.commands.hub import set_up_django

Result = dict[str, Any]
Show = Callable[[Result], object]

_loading_ledger = threading.Lock()


class Caller(Protocol):
    """Calls tools as one agent."""

    def call(self, tool: str, show: Show | None = None, /, **arguments: Any) -> Result:
        """Calls the tool, and gives its result to `show` before a daemon hears that it has been shown."""

    def hub(self) -> Enrolment:
        """Says where the hub is, and whom to trust to be it."""


class CallerCommand(CliCommand):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--as-operator", action="store_true", help="act as operator@transit (the default in a person's terminal)"
        )


def find_caller(options: Options) -> Caller:
    unset = [name for name in ("TRANSIT_URL", "TRANSIT_TOKEN") if not os.environ.get(name, "").strip()]
    if unset:
        folder = data_folder()
        if len(unset) == 1 and not folder.enrolment.exists() and not has_ledger(folder):
            raise TransitError("not_set_up", f"This machine has no daemon; to act as a guest, set {unset[0]} too.")
        return LocalCaller(folder, options.as_operator)
    if options.as_operator:
        raise UsageError("TRANSIT_URL and TRANSIT_TOKEN make this a guest's command; unset them for --as-operator.")
    from mesh.client.guest import Guest

    return Guest(os.environ)


class LocalCaller:
    """Calls through this machine's daemon. On the hub's machine the operator needs no daemon, and no running hub."""

    def __init__(self, folder: DataFolder, as_operator: bool) -> None:
        self.folder = folder
        self._as_operator = as_operator

    def call(self, tool: str, show: Show | None = None, /, **arguments: Any) -> Result:
        try:
            if not self._as_operator:
                return self._call_as_session(tool, arguments, show)
            result = call_daemon_as_operator(self.folder, tool, arguments)
        except TransitError as error:
            if error.code != "daemon_unavailable" or not self._may_use_the_ledger(tool):
                raise
            result = _ledger().call_tool_as_operator(tool, arguments)
        if show:
            show(result)
        return result

    def hub(self) -> Enrolment:
        if self.folder.enrolment.exists() or not (record := read_record(self.folder.hub_record)):
            return require_enrolment(self.folder)
        # A hub that was started with --no-daemon has not enrolled its own machine.
        certificate = hubs_own_certificate(self.folder)
        return Enrolment(record["url"], pinned_certificate=certificate.read_text() if certificate else "")

    def _call_as_session(self, tool: str, arguments: dict[str, Any], show: Show | None) -> Result:
        try:
            return call_daemon(self.folder, tool, arguments, show, terminal=_is_in_a_persons_terminal())
        except TransitError as error:
            if error.code != "no_identity":
                raise
            message = (
                "Transit cannot tell which session runs this; pass --as-operator, set TRANSIT_AGENT_NAME, "
                "or run `transit install` and restart the harness."
            )
            raise TransitError(error.code, message) from None

    def _may_use_the_ledger(self, tool: str) -> bool:
        if TOOLS[tool].asks_host and self.folder.enrolment.exists():
            return False  # The daemon may have passed the call on before it died.
        return (self._as_operator or _is_in_a_persons_terminal()) and has_ledger(self.folder)


def call_daemon_as_operator(folder: DataFolder, method: str, params: dict[str, Any] | None = None) -> Any:
    """A machine that may not act as the operator says where the hub is."""
    try:
        return call_daemon(folder, method, params, as_operator=True)
    except TransitError as error:
        if error.code != "forbidden" or not (enrolment := find_enrolment(folder)):
            raise
        raise TransitError(error.code, f"{error.message.removesuffix('.')} (the hub is {enrolment.url}).") from None


def _ledger() -> ModuleType:
    with _loading_ledger:  # `ask` calls from two threads.
        if "transit_site.commands.ledger" not in sys.modules:
            set_up_django()
        from transit_site.commands import ledger

    return ledger


def _is_in_a_persons_terminal() -> bool:
    """The daemon judges this too, but it may be stopped, or be of a release that knows fewer harnesses."""
    if not sys.stderr.isatty():
        return False
    from adapters.harnesses import HARNESSES
    from mesh.daemon.sessions.processes import KnownHarnesses, may_be_a_person

    ancestors = KnownHarnesses(HARNESSES.values()).ancestry(os.getpid())
    return may_be_a_person(ancestors, os.environ.get("TRANSIT_AGENT_NAME", ""))
