"""Moves a command's files, with a progress bar on a terminal. It is slow to import, and few commands need it."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TaskID, TextColumn, TransferSpeedColumn

from mesh.client.files.sources import Sources
from mesh.client.files.transfers import Transfers
from mesh.protocol.errors import invalid
from mesh.protocol.text import one_line, printable
from transit_site.commands.talk.as_caller import Caller


@contextlib.contextmanager
def transfers_of(caller: Caller) -> Iterator[Transfers]:
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TransferSpeedColumn())
    console = Console(stderr=True)
    progress = Progress(*columns, console=console, redirect_stdout=False, disable=not sys.stderr.isatty())
    bars: dict[tuple[str, int], TaskID] = {}

    def show(name: str, size: int, moved: int) -> None:
        if (name, size) not in bars:
            bars[name, size] = progress.add_task(one_line(printable(name)), total=size)
        progress.update(bars[name, size], completed=moved)

    with progress:
        yield Transfers(caller.hub(), caller.call, show)


def attach(caller: Caller, paths: Sequence[Path], message_id: str) -> list[str]:
    """Uploads whatever the user may read, and gives the attachments' ids. Only the hub's limits hold."""
    with Sources(math.inf) as sources:
        for path in dict.fromkeys(path.expanduser() for path in paths):
            try:
                descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
            except OSError:
                raise invalid(f"Cannot read {path}; check the path.") from None
            sources.add(str(path), path.resolve(), descriptor)
        with transfers_of(caller) as transfers:
            return [transfers.upload(source, message_id) for source in sources.opened]
