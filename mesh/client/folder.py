"""The data folder, which holds all state."""

import contextlib
import errno
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from mesh.client.system import flush_to_disk
from mesh.protocol.errors import TransitError


class DataFolder:
    """Names every file that Transit keeps in one data folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.config = root / "config.toml"

        self.enrolment = root / "host.json"
        self.spool = root / "spool.sqlite3"
        self.pins = root / "pins.json"
        self.daemon_lock = root / "daemon.lock"
        self.agent_socket = root / "agent.sock"
        self.daemon_socket = root / "transit.sock"
        self.tmux_socket = root / "tmux.sock"
        self.handshakes = root / "handshakes"

        self.hub_record = root / "hub.json"
        self.ledger = root / "ledger.sqlite3"
        self.secret_key = root / "secret.key"
        self.certificate = root / "hub-certificate.pem"
        self.certificate_key = root / "hub-certificate.key"
        self.attachments = root / "attachments"
        self.backups = root / "backups"
        self.hub_lock = root / "hub.lock"
        self.hub_socket = root / "hub.sock"

    def create(self) -> None:
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.root.chmod(0o700)
        except OSError as error:
            raise TransitError(
                "not_set_up", f"Cannot use {self.root} ({error.strerror}); set TRANSIT_DATA_DIR to a folder you own."
            ) from None


def data_folder() -> DataFolder:
    chosen = os.environ.get("TRANSIT_DATA_DIR", "").strip() or "~/.local/share/transit"
    return DataFolder(Path(chosen).expanduser().absolute())


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Gives a private file to write, which then replaces `path` durably: whole, or after an error not at all."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        try:
            yield file
            file.flush()
            flush_to_disk(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    sync(path.parent)


def write_private(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def sync(path: Path) -> None:
    """Puts a file, or a folder's list of names, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        flush_to_disk(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def read_record(path: Path) -> dict[str, Any]:
    """Reads one of the small JSON files that Transit keeps. A missing one is empty."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except ValueError:
        record = None
    if not isinstance(record, dict):
        raise TransitError("not_set_up", f"{path} is damaged; restore it from a backup, or move it away.")
    return record


def write_record(path: Path, record: dict[str, Any]) -> None:
    write_private(path, json.dumps(record, indent=2).encode() + b"\n")
