"""TOML. Whole tables are added and removed as text, and tomlkit does the rest.

tomlkit alone counts the comments above a table as part of the table before, and would delete or displace them.
"""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

NAME = "TOML"

_HEADER = re.compile(r"^[ \t]*\[.+\][ \t\r]*(?:#.*)?$", re.MULTILINE)

parse = tomllib.loads


def put(text: str, keys: tuple[str | int, ...], value: Any) -> str:
    """Sets a key of an existing table, or appends to a list where the last key is its length."""
    expected = parse(text)
    _assign(_parent(expected, keys), keys[-1], value)
    return _first_that_means(expected, _ways_to_put(text, keys, value))


def drop(text: str, keys: tuple[str | int, ...]) -> str:
    expected = parse(text)
    del _parent(expected, keys)[keys[-1]]
    return _first_that_means(expected, _ways_to_drop(text, keys))


def _ways_to_put(text: str, keys: tuple[str | int, ...], value: Any) -> Iterator[str]:
    if isinstance(value, dict) and all(isinstance(key, str) for key in keys):
        tables = tomlkit.dumps(reduce(lambda inner, key: {key: inner}, reversed(keys), value))
        head, tail = _without_tables(text, keys)
        yield head + ("\n" if head.endswith("\n") else "\n\n" if head else "") + tables + tail
    for item in (value, _inline(value)):
        with suppress(TOMLKitError, ValueError):
            document = tomlkit.parse(text)
            _assign(_parent(document, keys), keys[-1], item)
            yield document.as_string()


def _ways_to_drop(text: str, keys: tuple[str | int, ...]) -> Iterator[str]:
    yield "".join(_without_tables(text, keys))
    with suppress(TOMLKitError):
        document = tomlkit.parse(text)
        del _parent(document, keys)[keys[-1]]
        yield document.as_string()


def _first_that_means(expected: dict[str, Any], candidates: Iterator[str]) -> str:
    for candidate in candidates:
        if _meaning(_parse_or_none(candidate)) == _meaning(expected):
            return candidate
    raise ValueError("its tables are laid out in a way that cannot be extended")


def _parse_or_none(text: str) -> dict[str, Any] | None:
    try:
        return parse(text)
    except tomllib.TOMLDecodeError:
        return None


def _meaning(value: Any) -> Any:
    """A table that only its sub-tables declared goes with the last of them, so an empty one does not count."""
    if not isinstance(value, dict):
        return [_meaning(item) for item in value] if isinstance(value, list) else repr(value)
    return {key: inner for key, item in value.items() if (inner := _meaning(item)) != {}}


def _without_tables(text: str, keys: tuple[str | int, ...]) -> tuple[str, str]:
    """The text before the first table at or under `keys`, and what remains after. Lines of comment remain."""
    headers = [(found.start(), path) for found in _HEADER.finditer(text) if (path := _header_path(found[0]))]
    ends = [start for start, _ in headers[1:]] + [len(text)]
    place = len(text)
    for (start, path), end in reversed(list(zip(headers, ends, strict=False))):
        if path[: len(keys)] == keys and _parse_or_none(text[:start]) is not None:  # else it is inside a string
            place = start - text.endswith("\n\n", 0, start)
            text = text[:place] + _comments_and_margin(text[start:end]) + text[end:]
    return text[:place], text[place:]


def _comments_and_margin(table: str) -> str:
    lines = table.splitlines(keepends=True)
    last = max(index for index, line in enumerate(lines) if line.strip()[:1] not in ("", "#"))
    return "".join(line for index, line in enumerate(lines) if index > last or line.lstrip().startswith("#"))


def _header_path(line: str) -> tuple[str, ...]:
    table: Any = _parse_or_none(line.rstrip())
    path: tuple[str, ...] = ()
    while isinstance(table, dict) and table:
        [(key, table)] = table.items()
        path += (key,)
    return path


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(item) for key, item in value.items()})
    return table


def _parent(document: Any, keys: tuple[str | int, ...]) -> Any:
    return reduce(getitem, keys[:-1], document)


def _assign(parent: Any, key: str | int, value: Any) -> None:
    if isinstance(key, int):
        parent.append(value)
    else:
        parent[key] = value
