"""A backup: one zip file with the ledger, the attachments, and all that makes this hub the one its hosts trust."""

import contextlib
import json
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomlkit
from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.utils import timezone

from mesh import __version__
from mesh.client.config import SETTINGS, read_config_text, written_settings
from mesh.client.folder import DataFolder, read_record, replacing, sync, write_private, write_record
from mesh.daemon.spool import database
from mesh.ledger.db import snapshot
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.ids import timestamp

FORMAT = 1
_MANIFEST = "transit-backup.json"
_LEDGER, _SPOOL, _ATTACHMENTS = "ledger.sqlite3", "spool.sqlite3", "attachments/"
# A restored hub must not reach for the database or bucket of the one that was backed up.
_SETTINGS_LEFT_OUT = ("database_url", "redis_url", "storage_url", "secret_key", "herdr_socket")


def save(path: Path) -> dict[str, Any]:
    """The file appears whole or not at all."""
    folder = settings.TRANSIT_FOLDER
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as workplace:
        manifest = _manifest(folder)
        with (
            replacing(path) as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive,
        ):
            archive.writestr(_MANIFEST, json.dumps(manifest, indent=2))
            attachments = _pack(folder, archive, Path(workplace))
    return {"file": str(path), "bytes": path.stat().st_size, "attachments": attachments, "ts": manifest["ts"]}


def restore(path: Path) -> dict[str, Any]:
    """Into an empty data folder. The hub's record comes last: until then, no command takes the folder for a hub."""
    folder = settings.TRANSIT_FOLDER
    snapshot.require_no_ledger()
    try:
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory(dir=folder.root) as workplace:
            manifest = _read_manifest(archive, path)
            ledger = Path(archive.extract(_LEDGER, workplace))
            sync(ledger)
            attachments = _unpack(folder, archive)
            snapshot.load_snapshot(ledger)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, NotImplementedError):
        raise _not_a_backup(path) from None
    _restore_settings(folder, manifest)
    write_record(folder.hub_record, manifest["hub"] | {"ready": True})
    return {"folder": str(folder.root), "attachments": attachments, "ts": manifest["ts"]}


def is_backup(path: Path) -> bool:
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return _MANIFEST in archive.namelist()
    return False


def _manifest(folder: DataFolder) -> dict[str, Any]:
    if not settings.TRANSIT["secret_key"] and not folder.secret_key.exists():
        raise TransitError("not_set_up", "A backup holds the hub's key; set TRANSIT_SECRET_KEY as the hub has it.")
    written = written_settings(folder)
    return {
        "format": FORMAT,
        "version": __version__,
        "ts": timestamp(timezone.now()),
        "secret_key": settings.SECRET_KEY,
        "settings": {
            key: value for key, value in written.items() if key not in _SETTINGS_LEFT_OUT and value is not None
        },
        "hub": read_record(folder.hub_record),
    }


def _plain_files(folder: DataFolder) -> list[Path]:
    return [folder.certificate, folder.certificate_key, folder.enrolment, folder.pins]


def _pack(folder: DataFolder, archive: zipfile.ZipFile, workplace: Path) -> int:
    """In this order, whatever has left the spool is in the ledger, and whatever the ledger names is in storage."""
    if folder.spool.exists():
        database.save_copy(folder.spool, workplace / _SPOOL)
        archive.write(workplace / _SPOOL, _SPOOL)
    snapshot.save_snapshot(workplace / _LEDGER)
    archive.write(workplace / _LEDGER, _LEDGER)
    for file in filter(Path.exists, _plain_files(folder)):
        archive.write(file, file.name)
    return sum(_pack_attachment(archive, name) for name in _stored_names(""))


def _pack_attachment(archive: zipfile.ZipFile, name: str) -> bool:
    try:
        stored = default_storage.open(name)
    except FileNotFoundError:
        return False  # erased meanwhile
    with stored, archive.open(_ATTACHMENTS + name, "w", force_zip64=True) as member:
        shutil.copyfileobj(stored, member)
    return True


def _stored_names(prefix: str) -> Iterator[str]:
    try:
        folders, files = default_storage.listdir(prefix)
    except FileNotFoundError:
        return
    yield from (prefix + file for file in files)
    for each in folders:
        yield from _stored_names(f"{prefix}{each}/")


def _read_manifest(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    manifest = json.loads(archive.read(_MANIFEST))
    if not isinstance(manifest, dict) or not isinstance(manifest.get("format"), int):
        raise _not_a_backup(path)
    if manifest["format"] > FORMAT:
        raise TransitError("not_set_up", f"{path} was written by a newer Transit; upgrade this one to restore it.")
    if not manifest.keys() >= {"ts", "secret_key", "settings", "hub"}:
        raise _not_a_backup(path)
    return manifest


def _unpack(folder: DataFolder, archive: zipfile.ZipFile) -> int:
    names = archive.namelist()
    for file in (*_plain_files(folder), folder.spool):
        if file.name in names:
            sync(Path(archive.extract(file.name, folder.root)))
    attachments = [name for name in names if name.startswith(_ATTACHMENTS) and not name.endswith("/")]
    for name in attachments:
        stored_as = name.removeprefix(_ATTACHMENTS)
        if ".." in stored_as.split("/") or stored_as.startswith("/"):
            raise ValueError(name)
        if not default_storage.exists(stored_as):  # the same bucket may serve again
            with archive.open(name) as member:
                content = File(member)
                content.size = archive.getinfo(name).file_size
                default_storage.save(stored_as, content)
    return len(attachments)


def _restore_settings(folder: DataFolder, manifest: dict[str, Any]) -> None:
    """What this folder or the environment sets wins. Under another key, the hub seals its secrets anew as it starts."""
    restored, key = manifest["settings"], manifest["secret_key"]
    if not settings.TRANSIT["secret_key"]:
        write_private(folder.secret_key, key.encode())
    elif settings.TRANSIT["secret_key"] != key:
        restored["previous_secret_key"] = key
    unset = SETTINGS.keys() - written_settings(folder).keys()
    if missing := {name: value for name, value in restored.items() if name in unset}:
        document = tomlkit.parse(read_config_text(folder))
        document.update(missing)
        write_private(folder.config.resolve(), tomlkit.dumps(document).encode())


def _not_a_backup(path: Path) -> TransitError:
    return invalid(f"{path} is damaged, or is not a backup; give a file that `transit backup` wrote.")
