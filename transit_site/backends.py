"""The database, channel layer and key: embedded unless the configuration names others."""

import importlib.util
import secrets
from typing import Any

from mesh.client.folder import DataFolder
from mesh.protocol.errors import TransitError, invalid

_SQLITE_PRAGMAS = (
    *("journal_mode=WAL", "synchronous=FULL", "fullfsync=ON"),
    # A body that retention erases leaves nothing in the ledger's file, or in a temporary one.
    *("secure_delete=ON", "temp_store=MEMORY"),
    # A batch touches a few index pages for each agent, and with fewer checkpoints most are copied only once.
    *("wal_autocheckpoint=4000", "cache_size=-8000"),
)
_CONNECT_SECONDS = 5
# The timeout keeps a hub process that freezes while it writes from withholding the write lock. What the URL's own
# `options` have set has the source `client`, and stays.
_SET_UP_SESSION = """
SELECT set_config(name, value, false)
FROM (VALUES ('synchronous_commit', 'on'), ('idle_in_transaction_session_timeout', '10s')) AS wanted (name, value)
JOIN pg_settings USING (name) WHERE source <> 'client'"""


def database(folder: DataFolder, config: dict[str, Any]) -> dict[str, Any]:
    if config["database_url"]:
        return _postgresql(config["database_url"])
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": folder.ledger,
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            # IMMEDIATE lets commands and tasks wait their turn beside the hub, where DEFERRED would fail them.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            "cached_statements": 512,  # a batch's statements differ with its size
            "init_command": "; ".join(f"PRAGMA {pragma}" for pragma in _SQLITE_PRAGMAS),
        },
    }


def channel_layers(config: dict[str, Any]) -> dict[str, Any]:
    if not config["redis_url"]:
        return {}
    require_extra("TRANSIT_REDIS_URL", "postgres", "channels_redis")
    from redis.asyncio.connection import parse_url

    try:
        parse_url(config["redis_url"])
    except ValueError:
        raise invalid("TRANSIT_REDIS_URL is not of the form redis://:PASSWORD@HOST:PORT/0; correct it.") from None
    # This layer stores nothing, which suits wake-ups, and unlike the other it works with redis-py's timeouts.
    host = {"address": config["redis_url"], "socket_connect_timeout": _CONNECT_SECONDS}
    options = {"hosts": [host], "prefix": "transit"}
    return {"default": {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": options}}


def secret_key(folder: DataFolder, config: dict[str, Any]) -> str:
    if config["secret_key"]:
        return config["secret_key"]
    try:
        return folder.secret_key.read_text().strip()
    except FileNotFoundError:
        # `transit serve` keeps it. For anything else, nothing signed with it outlives the process.
        return secrets.token_urlsafe(48)


def _postgresql(url: str) -> dict[str, Any]:
    require_extra("TRANSIT_DATABASE_URL", "postgres", "dj_database_url", "psycopg")
    import dj_database_url
    from django.db.backends.signals import connection_created

    try:
        # With the default age, a page's connection ends with its request. The hub's own threads keep theirs.
        parsed: dict[str, Any] = dict(dj_database_url.parse(url))
    except ValueError:
        parsed = {}
    # An unescaped / or ? in a password would leave pieces of it in the name, which messages show.
    if not parsed.get("NAME") or "@" in parsed["NAME"] or url.count("@") > url.partition("?")[0].count("@") == 0:
        raise invalid(
            "TRANSIT_DATABASE_URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/NAME; "
            "correct it, and percent-encode any punctuation in the password."
        )
    given = parsed.get("OPTIONS", {})
    timeouts = {"connect_timeout": _CONNECT_SECONDS, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
    connection_created.connect(_set_up_session)
    return parsed | {"OPTIONS": {"application_name": "transit", **timeouts, **given}}


def _set_up_session(connection: Any, **ignored: Any) -> None:
    """This is a statement, because a pooler such as PgBouncer refuses a connection that asks for settings at once."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(_SET_UP_SESSION)


def require_extra(variable: str, extra: str, *modules: str) -> None:
    if not all(map(importlib.util.find_spec, modules)):
        message = f"{variable} needs Transit's {extra} extra; install Transit again with it, as '.[{extra}]'."
        raise TransitError("not_set_up", message)
