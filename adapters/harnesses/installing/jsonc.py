"""JSON with comments and trailing commas. An edit replaces a span of the text, so no other byte can change."""

import json
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

NAME = "JSON"

_GAP = re.compile(r"(?:\s+|//[^\r\n]*|/\*.*?\*/)*+", re.DOTALL)
_SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"|[-+.\w]+')
_INDENT = re.compile(r'^([ \t]+)"', re.MULTILINE)
_CLOSERS = {"{": "}", "[": "]"}


@dataclass
class _Node:
    start: int
    end: int
    value: Any
    members: list["_Member"] = field(default_factory=list)


@dataclass
class _Member:
    key: str | int
    start: int
    node: _Node
    comma: int | None


def parse(text: str) -> Any:
    """A text of nothing but spaces and comments is an empty object. Raises ValueError."""
    return {} if _is_blank(text) else _root(text).value


def put(text: str, keys: tuple[str | int, ...], value: Any) -> str:
    """Sets a member of an existing object, or appends to a list where the last key is its length."""
    if _is_blank(text):
        text += ("\n" if text.strip() and not text.endswith("\n") else "") + "{}\n"
    parent = _find(text, keys[:-1])
    if member := _member(parent, keys[-1]):
        return text[: member.node.start] + _render(text, value, _own_line(text, member.start)) + text[member.node.end :]
    label = f"{json.dumps(keys[-1], ensure_ascii=False)}: " if isinstance(keys[-1], str) else ""
    return _append(text, parent, label, value) if parent.members else _fill(text, parent, label, value)


def drop(text: str, keys: tuple[str | int, ...]) -> str:
    parent = _find(text, keys[:-1])
    member = _member(parent, keys[-1])
    assert member
    start, end = len(text[: member.start].rstrip()), member.node.end
    inside = text[parent.start + 1 : start] + text[end : parent.end - 1]
    if len(parent.members) == 1 and not inside.strip():
        return text[: parent.start + 1] + text[parent.end - 1 :]
    if member.comma is not None:
        text = text[: member.comma] + text[member.comma + 1 :]
    if "\n" in text[start : member.start] and text[end:].partition("\n")[0].strip():
        start = member.start  # what follows must not join a line that may end in a comment
    text = text[:start] + text[end:]
    if member.comma is None and len(parent.members) > 1 and (comma := parent.members[-2].comma):
        text = text[:comma] + text[comma + 1 :]
    return text


def _append(text: str, parent: _Node, label: str, value: Any) -> str:
    last = parent.members[-1]
    indent, end = _own_line(text, last.start), last.node.end
    if indent is None:
        return f"{text[:end]}, {label}{_render(text, value, None)}{text[end:]}"
    after_comments = len(text[: parent.end - 1].rstrip())
    before, after = ("", ",") if last.comma else (",", "")
    line = f"\n{indent}{label}{_render(text, value, indent)}{after}"
    return text[:end] + before + text[end:after_comments] + line + text[after_comments:]


def _fill(text: str, parent: _Node, label: str, value: Any) -> str:
    line = text[text.rfind("\n", 0, parent.start) + 1 : parent.start]
    outer = line[: len(line) - len(line.lstrip(" \t"))]
    inner = outer + _indent_unit(text)
    head = text[: parent.end - 1].rstrip()
    return f"{head}\n{inner}{label}{_render(text, value, inner)}\n{outer}{text[parent.end - 1 :]}"


def _render(text: str, value: Any, indent: str | None) -> str:
    if indent is None:
        return json.dumps(value, ensure_ascii=False)
    return json.dumps(value, ensure_ascii=False, indent=_indent_unit(text)).replace("\n", f"\n{indent}")


def _indent_unit(text: str) -> str:
    return found[1] if (found := _INDENT.search(text)) else "  "


def _own_line(text: str, position: int) -> str | None:
    """The indentation of what starts a line at this position; None in the middle of a line."""
    before = text[text.rfind("\n", 0, position) + 1 : position]
    return None if before.strip(" \t") else before


def _find(text: str, keys: tuple[str | int, ...]) -> _Node:
    node = _root(text)
    for key in keys:
        member = _member(node, key)
        assert member
        node = member.node
    return node


def _member(parent: _Node, key: str | int) -> _Member | None:
    # Of two equal keys, every reader of JSON takes the last.
    return next((member for member in reversed(parent.members) if member.key == key), None)


def _is_blank(text: str) -> bool:
    return _skip(text, 0) == len(text)


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    assert gap
    return gap.end()


@lru_cache(maxsize=2)  # an installation asks many questions of one text
def _root(text: str) -> _Node:
    root = _read(text, _skip(text, 0))
    if (rest := _skip(text, root.end)) < len(text):
        raise json.JSONDecodeError("Expected the end of the file", text, rest)
    return root


def _read(text: str, start: int) -> _Node:
    closer = _CLOSERS.get(text[start : start + 1])
    if not closer:
        return _read_scalar(text, start)
    members: list[_Member] = []
    position = _skip(text, start + 1)
    while not text.startswith(closer, position):
        if members and members[-1].comma is None:
            raise json.JSONDecodeError(f"Expected ',' or '{closer}'", text, position)
        key, value_start = _read_key(text, position) if closer == "}" else (len(members), position)
        node = _read(text, value_start)
        after = _skip(text, node.end)
        has_comma = text.startswith(",", after)
        members.append(_Member(key, position, node, after if has_comma else None))
        position = _skip(text, after + has_comma)
    values = {member.key: member.node.value for member in members}
    return _Node(start, position + 1, values if closer == "}" else list(values.values()), members)


def _read_key(text: str, start: int) -> tuple[str | int, int]:
    if not text.startswith('"', start):
        raise json.JSONDecodeError("Expected a name in double quotes", text, start)
    key = _read_scalar(text, start)
    colon = _skip(text, key.end)
    if not text.startswith(":", colon):
        raise json.JSONDecodeError("Expected ':'", text, colon)
    return key.value, _skip(text, colon + 1)


def _read_scalar(text: str, start: int) -> _Node:
    token = _SCALAR.match(text, start)
    try:
        value = json.loads(token[0] if token else "")
    except ValueError:
        raise json.JSONDecodeError("Expected a value", text, start) from None
    assert token
    return _Node(start, token.end(), value)
