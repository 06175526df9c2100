from adapters.harnesses import HARNESSES
from mesh.client.folder import data_folder
from mesh.mcp.stdio import serve
from transit_site.commands.base import CliCommand, Options


class Mcp(CliCommand):
    """Serve Transit's tools over MCP on standard input and output. A harness starts this; `transit install` sets
    that up. It starts without a daemon, outlives the daemon's restarts, and ends with its input or its parent."""

    def run(self, options: Options) -> None:
        serve(data_folder(), HARNESSES.values())
