"""Opens what lies in a folder without following a link, so that no link swapped in after a check leads elsewhere."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

# Without O_NONBLOCK, opening a named pipe would wait for a writer.
_READ = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | os.O_NOFOLLOW


class OffLimits(OSError):
    """The way leads through a link, or into the folder that is barred."""


def open_below(folder: int, parts: Sequence[str], barred: os.stat_result | None = None) -> int:
    """Gives a new descriptor of the file or folder that these names lead to from an open folder."""
    descriptor = os.dup(folder)
    try:
        for part in parts:
            parent = descriptor
            descriptor = os.open(part, _READ, dir_fd=parent)
            os.close(parent)
            if barred and os.path.samestat(os.fstat(descriptor), barred):
                raise OffLimits
    except OSError as failure:
        os.close(descriptor)
        if failure.errno == errno.ELOOP:
            raise OffLimits from None
        raise
    return descriptor


def open_folder(real_path: Path) -> int:
    return os.open(real_path, _READ | os.O_DIRECTORY)


@contextlib.contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def is_file(descriptor: int) -> bool:
    return stat.S_ISREG(os.fstat(descriptor).st_mode)


def is_folder(descriptor: int) -> bool:
    return stat.S_ISDIR(os.fstat(descriptor).st_mode)


def is_hidden(parts: Sequence[str]) -> bool:
    return any(part.startswith(".") for part in parts)


def valid_text(name: str) -> str:
    """A file's name need not be valid Unicode."""
    return os.fsencode(name).decode(errors="replace")
