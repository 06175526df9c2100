"""A user's file: read as it was saved, changed in memory, and written back whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import webencodings

from adapters.harnesses.installing import jsonc, toml
from mesh.client.folder import replacing
from mesh.client.text_files import decode_text
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.limits import MIB

LARGEST_FILE = 4 * MIB

Keys = tuple[str | int, ...]


class UserFile:
    """Holds one file while it is edited.

    `text` has no byte-order mark and no CRLF (`save` puts them back), and is None where there is no file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._target = Path(os.path.realpath(path))  # a symlinked dotfile stays a link
        self._format = toml if path.suffix == ".toml" else jsonc
        self._found = self._read()
        saved = self._found or b""
        text, self._encoding = decode_text(saved, str(path))
        self._byte_order_mark = saved.removesuffix(webencodings.encode(text, self._encoding))
        self._newline = "\r\n" if 0 < text.count("\n") == text.count("\r\n") else "\n"
        self.text = None if self._found is None else text.replace(self._newline, "\n")

    @property
    def exists(self) -> bool:
        return self._found is not None

    @property
    def is_changed(self) -> bool:
        return self._encode() != self._found

    def settings(self) -> dict[str, Any]:
        with self._explaining(f"is not valid {self._format.NAME}"):
            settings = self._format.parse(self.text or "")
            if not isinstance(settings, dict):
                raise ValueError("it must hold one object")
        return settings

    def put(self, keys: Keys, value: Any) -> None:
        with self._explaining("cannot be edited"):
            self.text = self._format.put(self.text or "", keys, value)

    def drop(self, keys: Keys) -> None:
        with self._explaining("cannot be edited"):
            self.text = self._format.drop(self.text or "", keys)

    def missing_folders(self) -> list[Path]:
        return [folder for folder in self.path.parents if not os.path.lexists(folder)]

    def save(self, new_mode: int = 0o644) -> None:
        if self._read() != self._found:
            raise TransitError("conflict", f"Another program changed {self.path} just now; run the command again.")
        try:
            self._write(self._encode(), new_mode)
        except OSError as error:
            raise invalid(f"Cannot write {self.path} ({error.strerror}); correct that and retry.") from None

    def revert(self) -> None:
        """Takes back a `save`."""
        with suppress(OSError):
            self._write(self._found, 0o600)

    def error(self, problem: str) -> TransitError:
        return invalid(f"{self.path} {problem}, so it was left as it is; correct it and retry.")

    @contextmanager
    def _explaining(self, problem: str) -> Iterator[None]:
        try:
            yield
        except RecursionError:
            raise self.error(f"{problem} (it is nested too deeply)") from None
        except ValueError as error:
            raise self.error(f"{problem} ({error})") from None

    def _read(self) -> bytes | None:
        try:
            status = self._target.stat()
            if not stat.S_ISREG(status.st_mode):
                raise self.error("is not a plain file")
            if status.st_size > LARGEST_FILE:
                raise self.error(f"is larger than {LARGEST_FILE // MIB} MiB")
            return self._target.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self.error(f"cannot be read ({error.strerror})") from None

    def _encode(self) -> bytes | None:
        if self.text is None:
            return None
        return self._byte_order_mark + webencodings.encode(self.text.replace("\n", self._newline), self._encoding)

    def _write(self, content: bytes | None, new_mode: int) -> None:
        if content is None:
            self._target.unlink(missing_ok=True)
            return
        self._target.parent.mkdir(parents=True, exist_ok=True)
        old = self._target.stat() if self._target.exists() else None
        if old and not os.access(self._target, os.W_OK):
            raise PermissionError(0, "it is read-only")
        with replacing(self._target) as file:
            if old:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
            os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode) if old else new_mode)
            file.write(content)


def read_settings(path: Path) -> dict[str, Any]:
    """Reads a harness's JSON or TOML file. A missing one is empty."""
    return UserFile(path).settings()
