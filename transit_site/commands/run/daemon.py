import logging

from adapters.harnesses import HARNESSES, fallback_for
from adapters.harnesses.tmux.pane import find_pane
from mesh.client.config import load_config
from mesh.client.folder import data_folder
from mesh.daemon import service
from mesh.daemon.sessions.processes import KnownHarnesses
from mesh.runtime.processes import is_supervised
from transit_site.commands.base import CliCommand, Options
from transit_site.logs import PlainFormatter


class RunDaemon(CliCommand):
    """Run an enrolled machine's daemon. It keeps its agents' messages on disk until the hub has them, and pushes
    what arrives into their sessions. The hub's own machine needs none: `transit serve` runs one."""

    def run(self, options: Options) -> None:
        to_stderr = logging.StreamHandler()
        to_stderr.setFormatter(PlainFormatter())
        logging.basicConfig(handlers=[to_stderr])
        logging.getLogger("mesh").setLevel(logging.WARNING if is_supervised() else logging.INFO)
        folder = data_folder()
        config = load_config(folder)
        service.run(folder, config, fallback_for(config), find_pane, KnownHarnesses(HARNESSES.values()))
