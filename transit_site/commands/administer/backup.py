import argparse
import os
from pathlib import Path

from mesh.protocol.errors import TransitError, invalid
from transit_site.commands.base import CliCommand, Options
from transit_site.commands.ledger import with_ledger
from transit_site.commands.output import Report
from transit_site.server import backups


class BackupCommand(CliCommand):
    """Save the hub's whole state to one file, while it runs: its ledger, attachments, settings, key and certificate.
    Whoever has the file can read every message and pose as the hub, so keep it as you would the data folder."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="it may replace an earlier backup, and nothing else")

    def run(self, options: Options) -> Report:
        return with_ledger(lambda: self._save(options))

    def _save(self, options: Options) -> Report:
        path = Path(options.file).expanduser().resolve()
        if path.is_dir():
            raise invalid(f"{path} is a folder; name a file, such as {path / 'transit-backup.zip'}.")
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise invalid(f"Cannot write in {path.parent}; choose a folder that exists and is yours.")
        if path.exists() and not (path.is_file() and (not path.stat().st_size or backups.is_backup(path))):
            raise TransitError("conflict", f"{path} exists and is not a backup; choose another name.")
        saved = backups.save(path)
        return Report(saved, f"Saved the hub to {path} ({saved['bytes']:,} bytes). It holds the hub's keys.")
