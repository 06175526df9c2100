"""`transit adapter`: what a harness's plugin runs beside each session."""

import argparse

from adapters.harnesses.claude import roles
from mesh.client.command import Actions, CliCommand, Options
from mesh.client.folder import data_folder

_ROLES = {"monitor": roles.monitor, "background": roles.background_hook, "rewake": roles.rewake_hook}


class Adapter(CliCommand):
    """Runs a harness's adapter. The plugin from `transit install` does this, so you need not."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        listen = actions.add("listen", self.listen, "Register the session, and deliver its messages until it ends")
        listen.add_argument("--harness", choices=["claude", "codex"], type=str.lower, required=True)
        listen.add_argument("--role", choices=_ROLES, default="monitor", help="how Claude Code started it")
        hook = actions.add("hook", self.hook, "Note the hook event on standard input")
        hook.add_argument("--harness", choices=["claude"], type=str.lower, required=True)

    def listen(self, options: Options) -> None:
        if options.harness == "claude":
            _ROLES[options.role](data_folder())
        else:
            # Imported here, since Claude Code waits for this command on every prompt.
            from adapters.harnesses.codex import server

            server.listen(data_folder())

    def hook(self, options: Options) -> None:
        roles.record_hook(data_folder())
