"""The data folder, which holds all state."""

import errno
import json
import os
from pathlib import Path
from typing import Any

from mesh.protocol.errors import TransitError


class DataFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.config = root / "config.toml"

        self.enrolment = root / "host.json"
        self.spool = root / "spool.sqlite3"
        self.pins = root / "pins.json"
        self.daemon_lock = root / "daemon.lock"
        self.agent_socket = root / "agent.sock"
        self.daemon_socket = root / "transit.sock"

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


def write_private(path: Path, content: bytes) -> None:
    """Replaces the file whole or not at all, durably, for this user's eyes only."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    """Puts a file, or a folder's list of names, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def read_record(path: Path) -> dict[str, Any]:
    """One of the small JSON files that Transit keeps; empty where there is none."""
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
