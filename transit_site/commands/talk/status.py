from mesh.client.daemon_client import call_daemon
from mesh.client.folder import data_folder
from transit_site.commands.base import CliCommand, Options
from transit_site.commands.output import Report, Table


class Status(CliCommand):
    """Show this machine's daemon: its link to the hub, its unsent messages and its live agents."""

    def run(self, options: Options) -> Report:
        status = call_daemon(data_folder(), "status")
        link = "connected to" if status["connected"] else "not connected to"
        return Report(
            status,
            f"Host {status['host']} is {link} {status['hub_url']}; unsent messages: {status['spool']}.",
            *filter(None, [status["link_error"], *status["problems"]]),
            "",
            Table(
                status["agents"],
                ["address", "status", "attention", "detail", "harness", "adapter", "branch", "cwd"],
                "No live agents here; run `transit install`, then start one.",
            ),
        )
