"""`transit adapter`: what a harness's plugin runs beside each session.

A harness waits for `hook` on every prompt, so each action imports only what it needs.
"""

import argparse

from adapters.harnesses import HARNESSES
from mesh.client.folder import data_folder
from mesh.protocol.adapters.harnesses import HarnessSpec, load_entry_point
from transit_site.commands.base import Actions, CliCommand, Options


class Adapter(CliCommand):
    """Run a harness's adapter. The plugins that `transit install` sets up do this, so you need not."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        listen = actions.add("listen", self.listen, "Register the session, and deliver its messages until it ends")
        _add_harness_option(listen, [spec for spec in HARNESSES.values() if spec.listen])
        roles = dict.fromkeys(role for spec in HARNESSES.values() for role in spec.roles)
        listen.add_argument("--role", choices=list(roles), default="monitor", help="how the harness started it")
        hook = actions.add("hook", self.hook, "Note the hook event on standard input")
        _add_harness_option(hook, [spec for spec in HARNESSES.values() if spec.hook])

    def listen(self, options: Options) -> None:
        spec = HARNESSES[options.harness]
        listen = load_entry_point(spec.roles.get(options.role, spec.listen))
        listen(data_folder())

    def hook(self, options: Options) -> None:
        hook = load_entry_point(HARNESSES[options.harness].hook)
        hook(data_folder())


def _add_harness_option(parser: argparse.ArgumentParser, specs: list[HarnessSpec]) -> None:
    names = [spec.name for spec in specs]
    parser.add_argument("--harness", choices=names, type=str.lower, required=True, help="the harness that started it")
