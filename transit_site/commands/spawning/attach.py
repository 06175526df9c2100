import argparse
import os
import sys

from mesh.client.daemon_client import call_daemon
from mesh.client.folder import data_folder
from mesh.daemon.spawning.tmux import Tmux
from mesh.protocol.addresses import parse_address
from mesh.protocol.errors import TransitError
from transit_site.commands.base import CliCommand, Options, UsageError
from transit_site.commands.output import Report


class Attach(CliCommand):
    """Go to a started agent's window, on its host. Ctrl-B and then D leaves it running."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("address", metavar="ADDRESS", help="name@host, or a bare name")

    def run(self, options: Options) -> Report:
        folder = data_folder()
        typed = parse_address(options.address)
        status = call_daemon(folder, "status")
        if typed.host not in ("", status["host"]):
            raise TransitError("not_found", f"{typed} is not on this host; run this on {typed.host}.")
        address = f"{typed.name}@{status['host']}"
        if not (window := status.get("windows", {}).get(address)):
            raise TransitError("not_found", f"{address} has no window of Transit's; start it with `transit spawn`.")
        tmux = Tmux(folder)
        command = tmux.command("attach-session", "-t", f"={window}")
        if not options.json:
            if not sys.stdin.isatty():
                raise UsageError(f"This needs a terminal; without one, use `transit screen {address}`.")
            if not tmux.is_installed():
                raise TransitError("not_found", "This shell finds no tmux; add it to PATH.")
            os.chdir(folder.root)
            os.environ.pop("TMUX", None)  # With it, tmux refuses to run inside the user's own.
            os.execvp(command[0], command)
        return Report({"address": address, "command": command, "folder": str(folder.root)})
