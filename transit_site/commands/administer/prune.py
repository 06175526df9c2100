from transit_site.commands.base import CliCommand, Options
from transit_site.commands.hub import call_operation
from transit_site.commands.output import Report


class PruneCommand(CliCommand):
    """Erase the bodies and attachments that are older than retention_days, as the hub does every hour."""

    def run(self, options: Options) -> Report:
        pruned = call_operation("prune").result
        counts = ", ".join(f"{kind}: {count:,}" for kind, count in pruned["erased"].items() if count)
        if not counts:
            return Report(pruned, "Nothing was due to be erased.")
        return Report(pruned, f"Erased what was older than {pruned['retention_days']} days ({counts}).")
