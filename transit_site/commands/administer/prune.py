from django.conf import settings

from mesh.hub import tasks
from mesh.ledger import retention
from transit_site.commands.base import Options
from transit_site.commands.output import Report
from transit_site.management.base import LedgerCommand


class PruneCommand(LedgerCommand):
    """Erase the bodies and attachments that are older than retention_days, as the hub does every hour."""

    def run_on_ledger(self, options: Options) -> Report:
        tasks.expire()
        erased, days = retention.sweep(always_scrub=True), settings.TRANSIT["retention_days"]
        counts = ", ".join(f"{kind}: {count:,}" for kind, count in erased.items() if count)
        summary = f"Erased what was older than {days} days ({counts})." if counts else "Nothing was due to be erased."
        return Report({"erased": erased, "retention_days": days}, summary)
