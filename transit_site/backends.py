"""The database, channel layer and key: embedded unless the configuration names others."""

import secrets
from typing import Any

from mesh.client.folder import DataFolder


def database(folder: DataFolder, config: dict[str, Any]) -> dict[str, Any]:
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": folder.ledger,
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            # IMMEDIATE lets commands and tasks wait their turn beside the hub, where DEFERRED would fail them.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON",
        },
    }


def channel_layers(config: dict[str, Any]) -> dict[str, Any]:
    return {}


def secret_key(folder: DataFolder, config: dict[str, Any]) -> str:
    if config["secret_key"]:
        return config["secret_key"]
    try:
        return folder.secret_key.read_text().strip()
    except FileNotFoundError:
        # Not a hub, so nothing signed with this key outlives the process.
        return secrets.token_urlsafe(48)
