"""Names pinned to folders: a session that starts in one asks for its name."""

import os

from mesh.client.folder import DataFolder, read_record, write_record


def pinned_name(folder: DataFolder, cwd: str) -> str | None:
    return read_record(folder.pins).get(os.path.realpath(cwd)) if cwd else None


def set_pin(folder: DataFolder, cwd: str, name: str | None) -> None:
    folder.create()
    pins = read_record(folder.pins) | {os.path.realpath(cwd): name}
    write_record(folder.pins, {path: pinned for path, pinned in pins.items() if pinned})
