"""Decides which paths a tool may read. It needs no approval, so it reads nothing that a harness would ask about."""

import contextlib
import os
import pwd
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from mesh.client.files import opening, worktrees
from mesh.client.files.sources import Sources, unreadable
from mesh.client.folder import DataFolder
from mesh.protocol import limits
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.text import quoted

_IN_DATA_FOLDER = "lies in Transit's data folder"


@contextlib.contextmanager
def open_for_tool(
    paths: Sequence[str], session_folder: str, data: DataFolder, on_piece: Callable[[], object] = lambda: None
) -> Iterator[Sources]:
    """Opens all of the paths, or none."""
    if len(paths) > limits.FILES_PER_SEND:
        raise invalid(f"One send takes at most {limits.FILES_PER_SEND} files; send their folder instead.")
    root = _judge_folder(session_folder, data)
    named = {_judge_path(typed, root, data): typed for typed in paths}
    barred = data.root.stat()
    with Sources(limits.BYTES_PER_SEND, data.root, barred, on_piece) as sources:
        for real_path, typed in named.items():
            try:
                with opening.closing(opening.open_folder(root)) as folder:
                    descriptor = opening.open_below(folder, real_path.relative_to(root).parts, barred)
            except opening.OffLimits:
                raise _forbidden(f"{quoted(typed)} leads through a link that cannot be followed") from None
            except OSError as failure:
                raise unreadable(typed, failure) from None
            sources.add(typed, real_path, descriptor)
        yield sources


def _judge_folder(session_folder: str, data: DataFolder) -> Path:
    if not Path(session_folder).is_absolute():
        raise _forbidden("Transit does not know this session's folder")
    root = _resolved(session_folder)
    if _parts_below(data.root, root) is not None:
        raise _forbidden(f"This session's folder {_IN_DATA_FOLDER}")
    for home in _homes():
        if _parts_below(root, home) is not None:
            raise _forbidden("This session's folder is or holds the home folder")
        if opening.is_hidden(_parts_below(home, root) or ()) and not _is_in_visible_part_of_a_worktree(root):
            raise _forbidden("This session's folder lies in a hidden folder of the home folder")
    return root


def _is_in_visible_part_of_a_worktree(folder: Path) -> bool:
    """A home folder that is itself a worktree thus opens none of its hidden folders."""
    top = worktrees.top_of_worktree(folder)
    return bool(top and not opening.is_hidden(folder.relative_to(top).parts))


def _judge_path(typed: str, root: Path, data: DataFolder) -> Path:
    """It looks at the path alone, so that an error does not tell whether a file exists."""
    if not typed.strip():
        raise invalid("A path in files is blank; name a file, or leave it out.")
    path = _resolved(root / (Path.home() / typed[2:] if f"{typed}/".startswith("~/") else typed))
    parts = _parts_below(root, path)
    if parts is None:
        raise _forbidden(f"{quoted(typed)} lies outside this session's folder")
    if opening.is_hidden(parts):
        raise _forbidden(f"{quoted(typed)} is hidden, or lies in a hidden folder")
    if _parts_below(data.root, path) is not None:
        raise _forbidden(f"{quoted(typed)} {_IN_DATA_FOLDER}")
    return root.joinpath(*parts)


def _parts_below(folder: Path, real_path: Path) -> tuple[str, ...] | None:
    """Gives the names that lead from the folder to the path, if any do.

    Folders are compared by their identity too, since a file system may ignore the case of names.
    """
    for ancestor in [real_path, *real_path.parents]:
        with contextlib.suppress(OSError):
            if ancestor == folder or ancestor.samefile(folder):
                return real_path.relative_to(ancestor).parts
    return None


def _homes() -> set[Path]:
    """A service may have been given another HOME than its user has."""
    homes = {str(Path.home())}
    with contextlib.suppress(KeyError):
        homes.add(pwd.getpwuid(os.getuid()).pw_dir)
    return set(map(_resolved, homes))


def _resolved(path: str | Path) -> Path:
    try:
        return Path(os.path.realpath(path))
    except (OSError, RecursionError):  # A link changed while it was read, or the chain of links has no end in sight.
        raise _forbidden(f"{quoted(opening.valid_text(Path(path).name))} is a link that cannot be followed") from None


def _forbidden(cause: str) -> TransitError:
    return TransitError("forbidden", f"{cause}, so nothing was sent; if you must, run `transit send --attach`.")
