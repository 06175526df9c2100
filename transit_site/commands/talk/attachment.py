import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from typing import BinaryIO

from mesh.client.files import saving
from mesh.client.files.transfers import Transfers
from mesh.client.folder import replacing
from mesh.protocol.errors import TransitError
from transit_site.commands.base import Actions, Options, UsageError
from transit_site.commands.output import Report
from transit_site.commands.talk.as_caller import CallerCommand, Result, find_caller
from transit_site.commands.talk.files import transfers_of


class AttachmentCommand(CallerCommand):
    """Fetch the files that come with messages."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        get = Actions(parser).add("get", _get, "Save an attachment, once it is verified, and print its path")
        get.add_argument("id", metavar="ID", help="as the inbox shows it: att_…")
        get.add_argument("--output", type=Path, metavar="F", help="a file, a folder or - (default: .transit-files)")
        super().add_arguments(get)


def _get(options: Options) -> Report | None:
    is_piped = str(options.output) in ("-", "/dev/stdout")
    if is_piped and options.json:
        raise UsageError("Standard output cannot hold both the file and JSON; leave out --json.")
    with transfers_of(find_caller(options)) as transfers:
        if is_piped:
            _write_once_verified(transfers, transfers.describe(options.id), sys.stdout.buffer)
            return None
        if options.output:
            saved = _save_as(transfers, options.id, options.output.expanduser().absolute())
        else:
            saved = saving.save(transfers, options.id, str(Path.cwd()))
    return Report(saved, saved["path"])


def _save_as(transfers: Transfers, id: str, path: Path) -> Result:
    described = transfers.describe(id)
    if path.exists() and not path.is_file() and not path.is_dir():  # A pipe or a device is not to be replaced.
        with path.open("wb") as output:
            _write_once_verified(transfers, described, output)
        return saving.result_of(described, path)
    path = path / saving.harmless_name(id, described["filename"]) if path.is_dir() else path.resolve()
    if not path.parent.is_dir():
        raise TransitError("not_found", f"There is no folder {path.parent}; make it, or give another --output.")
    with replacing(path) as file:
        transfers.download(described, file)
    return saving.result_of(described, path)


def _write_once_verified(transfers: Transfers, described: Result, output: BinaryIO) -> None:
    with tempfile.TemporaryFile() as file:
        transfers.download(described, file)
        file.seek(0)
        shutil.copyfileobj(file, output)
    output.flush()
