"""`transit adapter`: what a harness's plugin runs beside each session.

Claude Code waits for `hook` on every prompt, so each action imports only what it needs.
"""

import argparse

from mesh.client.folder import data_folder
from transit_site.commands.base import Actions, CliCommand, Options

_STARTER = "the harness that started it"


class Adapter(CliCommand):
    """Run a harness's adapter. The plugins that `transit install` sets up do this, so you need not."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        listen = actions.add("listen", self.listen, "Register the session, and deliver its messages until it ends")
        listen.add_argument("--harness", choices=["claude", "codex"], type=str.lower, required=True, help=_STARTER)
        roles = ["monitor", "background", "rewake"]
        listen.add_argument("--role", choices=roles, default="monitor", help="how Claude Code started it")
        hook = actions.add("hook", self.hook, "Note the hook event on standard input")
        hook.add_argument("--harness", choices=["claude"], type=str.lower, required=True, help=_STARTER)

    def listen(self, options: Options) -> None:
        if options.harness == "claude":
            from adapters.harnesses.claude.roles import ROLES

            ROLES[options.role](data_folder())
        else:
            from adapters.harnesses.codex.server import listen

            listen(data_folder())

    def hook(self, options: Options) -> None:
        from adapters.harnesses.claude.notes import note_hook_event

        note_hook_event(data_folder())
