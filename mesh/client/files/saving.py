"""Saves an attachment in a folder's `.transit-files`, where nothing runs it, and never through a link."""

import contextlib
import errno
import os
import re
import stat
import time
from pathlib import Path
from typing import Any

from mesh.client.files import opening
from mesh.client.files.transfers import Transfers
from mesh.client.system import flush_to_disk
from mesh.protocol.errors import TransitError, storage_full
from mesh.protocol.text import one_line

FOLDER_NAME = ".transit-files"
_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL  # With O_EXCL, no link is followed.
_NAME_BYTES = 200
_DRAFT_PREFIX = ".transit-draft-"
_ABANDONED_SECONDS = 3600
# Some test runners look into hidden folders too, for names such as `sum.test.js` and `sum_spec.rb`.
_TEST_SUFFIX = re.compile(r"[._-](test|spec)s?(?=\.)", re.IGNORECASE)


def save(transfers: Transfers, attachment_id: str, folder: str) -> dict[str, Any]:
    """Gives the result of `save_attachment`. A file that is there already is left as it is."""
    described = transfers.describe(attachment_id)
    if not Path(folder).is_absolute():
        raise TransitError("forbidden", "Transit does not know this session's folder; run `transit attachment get`.")
    path = Path(folder, FOLDER_NAME, harmless_name(attachment_id, described["filename"]))
    try:
        with opening.closing(_open_or_make(folder)) as files:
            _have_git_ignore(files)
            if not _holds_file(files, path.name):
                _drop_abandoned_drafts(files)
                _download(transfers, described, files, path.name)
    except OSError as failure:
        raise _explain(failure, path) from None
    return result_of(described, path)


def result_of(described: dict[str, Any], path: Path) -> dict[str, Any]:
    return {"path": opening.valid_text(str(path))} | {key: described[key] for key in ("filename", "size", "sha256")}


def harmless_name(attachment_id: str, filename: str) -> str:
    """Gives a name that starts with the id and that a shell takes for one plain word. A long one keeps its end."""
    plain = re.sub(r"[^\w.+-]", "_", filename).encode()[-_NAME_BYTES:].decode(errors="ignore")
    return _TEST_SUFFIX.sub(r"\g<0>_", f"{attachment_id.strip().lower()}-{plain}")


def _open_or_make(folder: str) -> int:
    with opening.closing(opening.open_folder(Path(os.path.realpath(folder)))) as parent:
        with contextlib.suppress(FileExistsError):
            os.mkdir(FOLDER_NAME, dir_fd=parent)
        files = opening.open_below(parent, [FOLDER_NAME])
    if not opening.is_folder(files):
        os.close(files)
        raise opening.OffLimits
    return files


def _have_git_ignore(files: int) -> None:
    if not _holds_file(files, ".gitignore"):
        with (
            contextlib.suppress(FileExistsError),
            opening.closing(os.open(".gitignore", _NEW, 0o666, dir_fd=files)) as descriptor,
        ):
            os.write(descriptor, b"*\n")


def _holds_file(files: int, name: str) -> bool:
    try:
        if not stat.S_ISREG(os.lstat(name, dir_fd=files).st_mode):
            raise opening.OffLimits
    except FileNotFoundError:
        return False
    return True


def _drop_abandoned_drafts(files: int) -> None:
    """Removes what a process left that was killed in the middle of a download."""
    cutoff = time.time() - _ABANDONED_SECONDS
    for name in os.listdir(files):
        with contextlib.suppress(OSError):
            if name.startswith(_DRAFT_PREFIX) and os.lstat(name, dir_fd=files).st_mtime < cutoff:
                os.unlink(name, dir_fd=files)


def _download(transfers: Transfers, described: dict[str, Any], files: int, name: str) -> None:
    """The file gets its name only once it is verified and on the disk, since a repeat trusts what has that name."""
    draft = _DRAFT_PREFIX + os.urandom(6).hex()
    try:
        with os.fdopen(os.open(draft, _NEW, 0o666, dir_fd=files), "wb") as file:
            transfers.download(described, file)
            file.flush()
            flush_to_disk(file.fileno())
        if not _holds_file(files, name):
            os.rename(draft, name, src_dir_fd=files, dst_dir_fd=files)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=files)


def _explain(failure: OSError, path: Path) -> TransitError:
    folder = one_line(opening.valid_text(str(path.parent)))
    if isinstance(failure, opening.OffLimits):
        message = f"{folder}, or a name that Transit needs in it, is a link or of the wrong kind; remove that."
        return TransitError("forbidden", message)
    if failure.errno in (errno.ENOSPC, errno.EDQUOT):
        return storage_full("this machine")
    code = "not_found" if failure.errno in (errno.ENOENT, errno.ENOTDIR) else "forbidden"
    return TransitError(code, f"Cannot write in {folder} ({failure.strerror}); run `transit attachment get --output`.")
