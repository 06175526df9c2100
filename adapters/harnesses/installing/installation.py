"""Brings a harness's files to what its installer declares, and back. A receipt in its folder remembers the way back."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from adapters.harnesses.installing import edits
from adapters.harnesses.installing.edits import Edit
from adapters.harnesses.installing.installer import Installer, Item, Launch, OwnFile, Part
from adapters.harnesses.installing.user_files import UserFile
from mesh.protocol.errors import TransitError

RECEIPT = ".transit-receipt.json"


class Receipt(msgspec.Struct):
    edits: list[Edit] = []
    # What did not exist before, and goes again once it is empty.
    containers: list[tuple[str, tuple[str, ...]]] = []
    files: list[str] = []
    folders: list[str] = []


def install(installer: Installer, launch: Launch) -> list[Path]:
    """Gives the paths that it changed. Where one file cannot be edited, none is."""
    return _Plan(installer.home(), installer.parts(launch)).carry_out()


def uninstall(installer: Installer) -> list[Path]:
    return _Plan(installer.home(), []).carry_out() if is_installed(installer) else []


def outdated(installer: Installer, launch: Launch) -> list[Path]:
    """The files that `install` would change."""
    return [file.path for file in _Plan(installer.home(), installer.parts(launch)).changed_files()]


def still_works(installer: Installer, launch: Launch) -> bool:
    """Tells whether all that an earlier version installed is there, and starts this Transit on this data folder."""
    home = installer.home()
    made = _read_receipt(UserFile(home / RECEIPT)).edits
    files = {edit.path: UserFile(Path(os.path.normpath(home / edit.path))) for edit in made}
    text = "".join(file.text or "" for file in files.values())
    names_both = all(
        json.dumps(path) in text or json.dumps(path, ensure_ascii=False) in text
        for path in (launch.program, str(launch.folder.root))
    )
    return names_both and all(edits.holds(files[edit.path], edit) for edit in made)


def is_installed(installer: Installer) -> bool:
    return (installer.home() / RECEIPT).exists()


class _Plan:
    """The files as they will be with exactly these parts installed. Making one writes nothing."""

    def __init__(self, home: Path, parts: Sequence[Part]) -> None:
        self._home, self._is_removal = home, not parts
        self._files: dict[str, UserFile] = {}
        self._additions: dict[tuple[str, tuple[str, ...]], object] = {}
        self._receipt_file = UserFile(home / RECEIPT)
        self._receipt = _read_receipt(self._receipt_file)
        wanted = [(self._edit_for(part), part) for part in parts]
        self._undo_all_but([edit for edit, _ in wanted])
        for edit, part in wanted:
            self._add(edit, part)

    def changed_files(self) -> list[UserFile]:
        return [file for file in self._files.values() if file.is_changed]

    def carry_out(self) -> list[Path]:
        files = self.changed_files()
        self._write_receipt(files)
        # Whenever the work is cut short, the receipt must be there to finish or undo it.
        receipts = [self._receipt_file] if self._receipt_file.is_changed else []
        try:
            _save_all([*files, *receipts] if self._is_removal else [*receipts, *files])
        finally:
            self._remove_empty_folders()
        return [file.path for file in (*files, *receipts)]

    def _remove_empty_folders(self) -> None:
        for folder in sorted(map(self._path, self._receipt.folders), reverse=True):
            with suppress(OSError):
                folder.rmdir()

    def _undo_all_but(self, wanted: list[Edit]) -> None:
        made = self._receipt.edits[::-1]
        stale = [e for e in made if not (any(map(e.is_same, wanted)) and edits.holds(self._file(e.path), e))]
        for edit in made:
            file = self._file(edit.path)
            # Later edits of a file are redone too where that keeps the way back exact.
            if edit in stale or (edits.was_last_to_change(file, edit) and edit.path in (e.path for e in stale)):
                self._additions[edit.path, edit.keys] = edits.additions(file, edit)
                edits.undo(file, edit)
                self._receipt.edits.remove(edit)
                self._tidy(edit.path)

    def _tidy(self, name: str) -> None:
        file = self._file(name)
        for keys in sorted((keys for path, keys in self._receipt.containers if path == name), reverse=True):
            edits.drop_if_empty(file, keys)
        if name in self._receipt.files and "".join((file.text or "").split()) in ("", "{}"):
            file.text = None

    def _add(self, edit: Edit, part: Part) -> None:
        file, receipt = self._file(edit.path), self._receipt
        if edits.holds(file, edit):
            return
        if isinstance(part, OwnFile):
            edits.replace_file(file, edit, part.text)
        else:
            if not file.exists:
                receipt.files = sorted({*receipt.files, edit.path})
            made = edits.apply(file, edit, self._additions.get((edit.path, edit.keys)))
            receipt.containers = sorted({*receipt.containers, *((edit.path, keys) for keys in made)})
        receipt.edits.append(edit)

    def _edit_for(self, part: Part) -> Edit:
        name = os.path.relpath(part.path, self._home)
        if isinstance(part, OwnFile):
            return Edit("file", name, (), edits.digest(part.text))
        as_stored = json.loads(json.dumps(part.value))
        if isinstance(part, Item):
            return Edit("item", name, part.keys, as_stored)
        return Edit("value", name, part.keys, as_stored, is_shared=part.is_shared)

    def _write_receipt(self, files: list[UserFile]) -> None:
        if self._is_removal:
            self._receipt_file.text = None
            return
        made = [folder for file in (*files, self._receipt_file) for folder in file.missing_folders()]
        self._receipt.folders = sorted({*self._receipt.folders, *(os.path.relpath(path, self._home) for path in made)})
        self._receipt_file.text = msgspec.json.format(msgspec.json.encode(self._receipt)).decode() + "\n"

    def _file(self, name: str) -> UserFile:
        if name not in self._files:
            self._files[name] = UserFile(self._path(name))
        return self._files[name]

    def _path(self, name: str) -> Path:
        return Path(os.path.normpath(self._home / name))


def _read_receipt(file: UserFile) -> Receipt:
    try:
        return msgspec.json.decode(file.text or "{}", type=Receipt)
    except msgspec.DecodeError:
        raise TransitError("not_set_up", f"{file.path} is damaged; restore it from a backup, or delete it.") from None


def _save_all(files: list[UserFile]) -> None:
    for done, file in enumerate(files):
        try:
            # A receipt holds what Transit's entries replaced, which may be a secret.
            file.save(new_mode=0o600 if file.path.name == RECEIPT else 0o644)
        except TransitError:
            for saved in reversed(files[:done]):
                saved.revert()
            raise
