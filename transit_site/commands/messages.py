"""`send` and `inbox`. On the hub's machine the operator needs no daemon for them, and no running hub."""

import os
import sys
from typing import Any

from mesh.client.command import Options
from mesh.client.commands import inbox, send
from mesh.client.commands.as_caller import CallerCommand
from mesh.client.folder import data_folder
from mesh.protocol.errors import TransitError


class _OrOnTheLedger(CallerCommand):
    def call(self, options: Options, tool: str, **arguments: Any) -> dict[str, Any]:
        try:
            return super().call(options, tool, **arguments)
        except TransitError as error:
            if error.code != "daemon_unavailable" or not _may_use_the_ledger(options):
                raise
        import django

        django.setup()
        from mesh.management.operator import call_as_operator

        return call_as_operator(tool, arguments)


class Send(send.Send, _OrOnTheLedger):
    __doc__ = send.Send.__doc__


class Inbox(inbox.Inbox, _OrOnTheLedger):
    __doc__ = inbox.Inbox.__doc__


def _may_use_the_ledger(options: Options) -> bool:
    from mesh.client.enrolment import has_ledger
    from mesh.daemon.processes import ancestry

    by_a_person = sys.stderr.isatty() and not any(ancestor.is_harness for ancestor in ancestry(os.getpid()))
    return (options.as_operator or by_a_person) and has_ledger(data_folder())
