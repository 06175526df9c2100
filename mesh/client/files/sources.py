"""Turns the paths that somebody names into open files to upload, within the limits of one send."""

import contextlib
import errno
import os
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from mesh.client.files import opening, worktrees
from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid, storage_full
from mesh.protocol.text import quoted

PIECE_BYTES = 64 * limits.KIB
_MISSING = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)
_SPECIAL = (errno.ENXIO, errno.EOPNOTSUPP)  # A socket cannot be opened.
_DEEPEST_FOLDER = 100
_ZIP_YEARS = ((1980, 1, 1, 0, 0, 0), (2107, 1, 1, 0, 0, 0))


class Source(NamedTuple):
    """A file to upload. What is appended to it once it is open does not go along."""

    name: str
    file: IO[bytes]
    size: int


class Sources(contextlib.ExitStack):
    """Holds the files of one send open. A folder becomes a zip in `scratch`, in a file that has no name."""

    def __init__(
        self,
        most_bytes: float,
        scratch: Path | None = None,
        barred: os.stat_result | None = None,
        on_piece: Callable[[], object] = lambda: None,
    ) -> None:
        super().__init__()
        self.opened: list[Source] = []
        self._most_bytes = most_bytes
        self._scratch = scratch
        self._barred = barred
        self._on_piece = on_piece
        self._bytes = 0

    def add(self, typed: str, real_path: Path, descriptor: int) -> None:
        """Takes over the descriptor of what was typed."""
        self.callback(os.close, descriptor)
        name = opening.valid_text(real_path.name if Path(typed).name in ("", "..") else Path(typed).name)
        if opening.is_folder(descriptor):
            self.opened.append(self._zip(typed, name or "files", real_path, descriptor))
        elif opening.is_file(descriptor):
            file = self.enter_context(open(descriptor, "rb", closefd=False))  # noqa: SIM115
            self.opened.append(Source(name, file, self._count(os.fstat(descriptor).st_size)))
        else:
            raise not_a_plain_file(typed)

    def _count(self, size: int) -> int:
        self._bytes += size
        if self._bytes > self._most_bytes:
            message = f"The files of one send hold at most {self._most_bytes:,} bytes, before zipping; send fewer."
            raise TransitError("body_too_large", message)
        return size

    def _zip(self, typed: str, name: str, real_path: Path, folder: int) -> Source:
        members = {}
        for parts in _names_in(real_path):
            with self._member(typed, folder, parts) as descriptor:
                if descriptor is not None:
                    members[parts] = self._count(os.fstat(descriptor).st_size)
            if len(members) > limits.FILES_PER_FOLDER:
                raise invalid(f"{quoted(typed)} has over {limits.FILES_PER_FOLDER:,} files; send a part of it.")
        if not members:
            raise invalid(f"{quoted(typed)} has no file but hidden, linked or ignored ones; name the files to send.")
        try:
            file = self.enter_context(tempfile.TemporaryFile(dir=self._scratch))  # noqa: SIM115
            with zipfile.ZipFile(file, "w") as archive:
                for parts, size in members.items():
                    with self._member(typed, folder, parts) as descriptor:
                        if descriptor is not None:
                            self._pack(archive, "/".join([name, *parts]), descriptor, size)
        except OSError as failure:
            if failure.errno in (errno.ENOSPC, errno.EDQUOT):
                raise storage_full("this machine") from None
            raise
        return Source(f"{name}.zip", file, file.tell())

    @contextlib.contextmanager
    def _member(self, typed: str, folder: int, parts: tuple[str, ...]) -> Iterator[int | None]:
        """Opens a file of a folder. It gives None for a link, for what is no plain file, and for what has gone."""
        self._on_piece()
        try:
            descriptor = opening.open_below(folder, parts, self._barred)
        except PermissionError as failure:
            raise unreadable("/".join([typed, *parts]), failure) from None
        except OSError as failure:
            if not isinstance(failure, opening.OffLimits) and failure.errno not in (*_MISSING, *_SPECIAL):
                raise
            descriptor = None
        with contextlib.nullcontext() if descriptor is None else opening.closing(descriptor):
            yield descriptor if descriptor is not None and opening.is_file(descriptor) else None

    def _pack(self, archive: zipfile.ZipFile, name: str, descriptor: int, left: int) -> None:
        status = os.fstat(descriptor)
        earliest, latest = _ZIP_YEARS
        changed_at = min(max(time.localtime(status.st_mtime)[:6], earliest), latest)
        member = zipfile.ZipInfo(opening.valid_text(name), changed_at)
        member.compress_type = zipfile.ZIP_DEFLATED
        member.external_attr = (status.st_mode & 0o170777) << 16
        member.file_size = left
        with archive.open(member, "w") as packed:
            while piece := os.read(descriptor, min(left, PIECE_BYTES)):
                packed.write(piece)
                left -= len(piece)
                self._on_piece()


def unreadable(typed: str, failure: OSError) -> TransitError:
    shown = quoted(opening.valid_text(typed))
    if failure.errno in _MISSING:
        return TransitError("not_found", f"There is no file {shown}; check the path.")
    if failure.errno in _SPECIAL:
        return not_a_plain_file(typed)
    return TransitError("forbidden", f"Cannot read {shown} ({failure.strerror}); check its permissions.")


def not_a_plain_file(typed: str) -> TransitError:
    return invalid(f"{quoted(typed)} is neither a plain file nor a folder; save it into one, and attach that.")


def _names_in(folder: Path) -> Iterator[tuple[str, ...]]:
    """Names what may go into a folder's zip. The names are only hints, since each is then opened with care."""
    names = worktrees.kept_by_git(folder)
    yield from _walk(folder, _listing(folder) if names is None else names, is_ignoring=names is not None)


def _walk(folder: Path, names: list[str], is_ignoring: bool) -> Iterator[tuple[str, ...]]:
    if len(folder.parts) > _DEEPEST_FOLDER:
        raise invalid(f"Folders are nested more than {_DEEPEST_FOLDER} deep there; send a part of it.")
    for name in names:
        parts = tuple(name.split("/"))
        path = folder / name
        if opening.is_hidden(parts) or os.path.islink(path):  # noqa: PTH114
            continue
        if worktrees.is_top_of_worktree(path):
            yield from (parts + below for below in _names_in(path))
        elif not is_ignoring and os.path.isdir(path):  # noqa: PTH112
            yield from (parts + below for below in _walk(path, _listing(path), is_ignoring))
        else:
            yield parts


def _listing(folder: Path) -> list[str]:
    try:
        return sorted(path.name for path in folder.iterdir())
    except OSError as failure:
        raise unreadable(folder.name, failure) from None
