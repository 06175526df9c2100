import argparse
import shutil
import tempfile
from pathlib import Path

from mesh.client.files import saving
from mesh.client.files.transfers import Transfers
from mesh.client.folder import replacing
from mesh.protocol.errors import TransitError
from transit_site.commands.base import Actions, Options
from transit_site.commands.output import Report
from transit_site.commands.talk.as_caller import CallerCommand, Result, find_caller
from transit_site.commands.talk.files import transfers_of


class AttachmentCommand(CallerCommand):
    """Fetch the files that come with messages."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        get = Actions(parser).add("get", _get, "Save an attachment, once it is verified, and print its path")
        get.add_argument("id", metavar="ID", help="as the inbox shows it: att_…")
        get.add_argument("--output", type=Path, metavar="F", help="a file or a folder (default: .transit-files, here)")
        super().add_arguments(get)


def _get(options: Options) -> Report:
    with transfers_of(find_caller(options)) as transfers:
        if options.output:
            saved = _save_as(transfers, options.id, options.output.expanduser().absolute())
        else:
            saved = saving.save(transfers, options.id, str(Path.cwd()))
    return Report(saved, saved["path"])


def _save_as(transfers: Transfers, id: str, path: Path) -> Result:
    described = transfers.describe(id)
    if path.is_dir():
        path /= saving.harmless_name(id, described["filename"])
    if not path.parent.is_dir():
        raise TransitError("not_found", f"There is no folder {path.parent}; make it, or give another --output.")
    if path.exists() and not path.is_file():  # A pipe or a device is written to, and not replaced.
        with tempfile.TemporaryFile() as verified, path.open("wb") as output:
            transfers.download(described, verified)
            verified.seek(0)
            shutil.copyfileobj(verified, output)
    else:
        with replacing(path) as file:
            transfers.download(described, file)
    return saving.result_of(described, path)
