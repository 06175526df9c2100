import argparse
import shutil
from pathlib import Path

import django

from mesh.client.folder import DataFolder, data_folder
from mesh.protocol.errors import TransitError, invalid
from mesh.runtime import processes
from transit_site.commands.base import CliCommand, Options
from transit_site.commands.output import Report

# What harnesses, `transit install` and file systems leave in a folder that has never been a hub or a host.
_BYSTANDERS = ("adapters", "lost+found", ".DS_Store")


class Restore(CliCommand):
    """Set up a hub from a backup, in an empty data folder. With TRANSIT_DATABASE_URL the ledger goes into that
    database, which must be empty too. Stop the hub that was backed up first, then run `transit serve`."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="what `transit backup` wrote")

    def run(self, options: Options) -> Report:
        folder, path = data_folder(), Path(options.file).expanduser().absolute()
        if not path.is_file():
            raise invalid(f"There is no file {path}; give one that `transit backup` wrote.")
        _claim(folder, path)
        there_before = set(folder.root.iterdir())
        try:
            restored = _restore(path)
        except BaseException:
            for made in set(folder.root.iterdir()) - there_before:
                shutil.rmtree(made) if made.is_dir() else made.unlink()
            raise
        return Report(
            restored,
            f"Restored the hub as of {restored['ts']} into {folder.root}.",
            "Start it with `transit serve`, at the address that its hosts know.",
        )


def _claim(folder: DataFolder, backup: Path) -> None:
    allowed = {folder.config, folder.hub_lock, folder.backups, backup, *(folder.root / name for name in _BYSTANDERS)}
    occupied = TransitError(
        "conflict", f"{folder.root} is not empty; move it away, or set TRANSIT_DATA_DIR to a new folder."
    )
    if folder.root.is_dir() and set(folder.root.iterdir()) - allowed:
        raise occupied
    processes.prepare_to_serve()
    folder.create()
    if not processes.take_lock(folder.hub_lock, timeout_seconds=0):
        raise occupied


def _restore(path: Path) -> dict[str, object]:
    django.setup()
    from mesh.hub.writer import guarded
    from transit_site.server import backups

    return guarded(lambda: backups.restore(path))
