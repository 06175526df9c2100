import argparse
import os
import sys
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from mesh.client.config import SETTINGS, find_setting, load_with_sources, read_config_text, unreadable_config
from mesh.client.folder import DataFolder, data_folder, write_private
from mesh.client.text_files import read_stream
from mesh.protocol.errors import TransitError
from mesh.protocol.limits import KIB
from transit_site.commands.base import Actions, CliCommand, Options
from transit_site.commands.output import Report, Table

_HIDDEN = "(hidden)"
_RESTART = "It takes effect when the hub or daemon next starts."


class Config(CliCommand):
    """Show and change config.toml in the data folder. A TRANSIT_ variable in the environment wins over it."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        actions = Actions(parser)
        actions.add("list", _list, "List every setting, with where its value comes from; secrets are hidden")
        get = actions.add("get", _get, "Print one setting")
        change = actions.add("set", _set, "Change a setting")
        unset = actions.add("unset", _unset, "Return a setting to its default")
        for action in (get, change, unset):
            action.add_argument("key", metavar="KEY", help="from `transit config list`")
        change.add_argument("value", metavar="VALUE", help="or - to read it from standard input")


def _list(options: Options) -> Report:
    rows = [
        {"key": key, "value": _shown(key, value), "source": source}
        for key, (value, source) in load_with_sources(data_folder()).items()
    ]
    return Report({"settings": {row["key"]: row["value"] for row in rows}}, Table(rows, ["key", "value", "source"], ""))


def _get(options: Options) -> Report:
    key = find_setting(options.key).key
    value, _ = load_with_sources(data_folder())[key]
    return Report({"settings": {key: value}}, "" if value is None else str(value))


def _set(options: Options) -> Report:
    setting = find_setting(options.key)
    typed = read_stream(sys.stdin.buffer, "Standard input", 64 * KIB) if options.value == "-" else options.value
    value = setting.parse(typed, setting.key)
    _edit(data_folder(), setting.key, value)
    overridden = f"{setting.variable} is set, and wins over it." if os.environ.get(setting.variable) else _RESTART
    shown = _shown(setting.key, value)
    return Report({"settings": {setting.key: shown}}, f"{setting.key} is {shown}. {overridden}")


def _unset(options: Options) -> Report:
    # An unknown key in the file stops everything else, so this must be able to remove one.
    folder = data_folder()
    key = options.key if options.key in _document(folder) else find_setting(options.key).key
    _edit(folder, key, None)
    default = SETTINGS[key].default if key in SETTINGS else None
    return Report({"settings": {key: default}}, f"{key} is not set. {_RESTART}")


def _shown(key: str, value: Any) -> Any:
    return _HIDDEN if value and SETTINGS[key].secret else value


def _document(folder: DataFolder) -> tomlkit.TOMLDocument:
    try:
        return tomlkit.parse(read_config_text(folder))
    except TOMLKitError as problem:
        raise unreadable_config(folder, problem) from None


def _edit(folder: DataFolder, key: str, value: Any) -> None:
    """Changes one key, however it is spelt, and keeps the rest of the file with its comments."""
    document = _document(folder)
    for spelling in [each for each in document if _means(each, key) and (each != key or value is None)]:
        del document[spelling]
    if value is not None:
        document[key] = value
    folder.create()
    write_private(folder.config.resolve(), tomlkit.dumps(document).encode())


def _means(spelling: str, key: str) -> bool:
    try:
        return spelling == key or find_setting(spelling).key == key
    except TransitError:
        return False
