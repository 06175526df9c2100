"""Settings: a default, overridden by `config.toml`, overridden by the environment."""

import os
import tomllib
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from mesh.client.folder import DataFolder
from mesh.client.text_files import read_text
from mesh.protocol.addresses import parse_address
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.limits import MIB
from mesh.protocol.text import quoted

_LARGEST_FILE = MIB
_ON, _OFF = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


class Kind(NamedTuple):
    parse: Callable[[str], Any]
    expected: str


def _number(minimum: float, maximum: float, whole: bool = False) -> Kind:
    def parse(text: str) -> float:
        value = float(text)
        if not minimum <= value <= maximum or (whole and not value.is_integer()):
            raise ValueError
        return int(value) if value.is_integer() else value

    return Kind(parse, f"a {'whole ' if whole else ''}number from {minimum:,} to {maximum:,}")


def _choice(*choices: str) -> Kind:
    return Kind(lambda text: choices[choices.index(text.lower())], " or ".join(choices))


def _url(*schemes: str) -> Kind:
    def parse(text: str) -> str:
        if urlsplit(text).scheme not in schemes:
            raise ValueError
        return text

    return Kind(parse, "a URL that starts with " + " or ".join(f"{scheme}://" for scheme in schemes))


def parse_origin(text: str) -> str:
    """`scheme://host[:port]`, or ValueError."""
    url = urlsplit(text.strip().lower())
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError
    if url.path.strip("/") or url.query or "@" in url.netloc or " " in url.netloc or not url.netloc.isascii():
        raise ValueError
    return f"{url.scheme}://{url.netloc}"


def items_of(text: str | None) -> list[str]:
    """Splits a comma-separated setting."""
    return [item.strip() for item in (text or "").split(",") if item.strip()]


def _parse_folders(text: str) -> str:
    if not all(folder.startswith(("/", "~")) for folder in items_of(text)):
        raise ValueError
    return ",".join(items_of(text))


def _parse_addresses(text: str) -> str:
    try:
        return ",".join(item if item == "*" else str(parse_address(item)) for item in items_of(text))
    except TransitError:
        raise ValueError from None


def _parse_switch(text: str) -> bool:
    if text.lower() not in _ON + _OFF:
        raise ValueError
    return text.lower() in _ON


_TEXT = Kind(str, "text")
_SWITCH = Kind(_parse_switch, "true or false")
_ORIGIN = Kind(parse_origin, "a URL with no path, such as https://transit.example.com")


class Setting(NamedTuple):
    key: str
    default: Any
    kind: Kind
    secret: bool = False

    @property
    def variable(self) -> str:
        return f"TRANSIT_{self.key.upper()}"

    def parse(self, value: object, source: str) -> Any:
        text = str(value).strip()
        try:
            if isinstance(value, list | dict):
                raise ValueError
            return self.kind.parse(text) if text else self.default
        except ValueError:
            found = "" if self.secret else f", not {quoted(text)}"
            raise invalid(f"{source} must be {self.kind.expected}{found}; correct it.") from None


SETTINGS = {
    setting.key: setting
    for setting in (
        Setting("delivery_mode", "require", _choice("require", "prefer")),
        Setting("herdr_socket", None, _TEXT),
        Setting("spawn_folders", None, Kind(_parse_folders, "full paths with commas between them")),
        Setting("spawn_by", None, Kind(_parse_addresses, "addresses with commas between them, or *")),
        Setting("spawn_limit", 8, _number(0, 1000, whole=True)),
        Setting("public_url", None, _ORIGIN),
        Setting("oauth", False, _SWITCH),
        Setting("database_url", None, _url("postgres", "postgresql"), secret=True),
        Setting("redis_url", None, _url("redis", "rediss", "unix"), secret=True),
        Setting("storage_url", None, _url("s3"), secret=True),
        Setting("secret_key", None, _TEXT, secret=True),
        Setting("previous_secret_key", None, _TEXT, secret=True),
        Setting("send_rate", 20, _number(0, 1_000_000)),
        Setting("loop_limit", 20, _number(0, 1_000_000, whole=True)),
        Setting("wake_limit", 0, _number(0, 1_000_000, whole=True)),
        Setting("redelivery_seconds", 300, _number(0.01, 1_000_000)),
        Setting("stall_seconds", 60, _number(0.01, 1_000_000)),
        Setting("retention_days", 30, _number(0, 36_500)),
        Setting("metrics_token", None, _TEXT, secret=True),
        Setting("attachment_bytes", 100 * MIB, _number(1, 2**40, whole=True)),
        Setting("attachments_per_message", 10, _number(0, 100, whole=True)),
        Setting("attachment_quota_bytes", 1024 * MIB, _number(0, 2**50, whole=True)),
    )
}
# These belong to a single `transit mcp` or command, and so are read only from its environment.
TMUX_WAKE = Setting("tmux_wake", False, _SWITCH)
ALLOW_HTTP = Setting("allow_http", False, _SWITCH)


def find_setting(typed: str, where: str = "") -> Setting:
    key = typed.strip().lower().replace("-", "_").removeprefix("transit_")
    if key not in SETTINGS:
        raise invalid(f"{quoted(typed)}{where} is not a setting; the settings are {', '.join(SETTINGS)}.")
    return SETTINGS[key]


def load_config(folder: DataFolder) -> dict[str, Any]:
    return {key: value for key, (value, _) in load_with_sources(folder).items()}


def load_with_sources(folder: DataFolder) -> dict[str, tuple[Any, str]]:
    values = {key: (setting.default, "default") for key, setting in SETTINGS.items()}
    values |= {key: (value, "config.toml") for key, value in written_settings(folder).items()}
    for key, setting in SETTINGS.items():
        if value := os.environ.get(setting.variable, "").strip():
            values[key] = (setting.parse(value, setting.variable), "environment")
    return values


def written_settings(folder: DataFolder) -> dict[str, Any]:
    """Gives what `config.toml` sets, also where a variable wins over it."""
    written = {}
    for key, value in _read_file(folder).items():
        setting = find_setting(key, f" in {folder.config}")
        written[setting.key] = setting.parse(value, f"{key} in {folder.config}")
    return written


def read_config_text(folder: DataFolder) -> str:
    return read_text(folder.config, _LARGEST_FILE) if folder.config.is_file() else ""


def unreadable_config(folder: DataFolder, problem: Exception) -> TransitError:
    return invalid(f"{folder.config} is not valid TOML ({problem}); correct it.")


def _read_file(folder: DataFolder) -> dict[str, Any]:
    try:
        return tomllib.loads(read_config_text(folder))
    except tomllib.TOMLDecodeError as problem:
        raise unreadable_config(folder, problem) from None
