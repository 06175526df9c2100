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
            if error.code != "daemon_unavailable" or not data_folder().hub_record.exists() or not _is_operator(options):
                raise
        import django

        django.setup()
        from mesh.management.operator import call_as_operator

        return call_as_operator(tool, arguments)


class Send(send.Send, _OrOnTheLedger):
    __doc__ = send.Send.__doc__


class Inbox(inbox.Inbox, _OrOnTheLedger):
    __doc__ = inbox.Inbox.__doc__


def _is_operator(options: Options) -> bool:
    from mesh.daemon.processes import ancestry

    return options.as_operator or (sys.stderr.isatty() and not any(a.is_harness for a in ancestry(os.getpid())))
