"""One part of an installation: whether a file holds it, putting it there, and taking it out again."""

import hashlib
from bisect import bisect_left
from functools import reduce
from typing import Any, Literal, NamedTuple

import msgspec

from adapters.harnesses.installing.user_files import Keys, UserFile

_ABSENT = msgspec.UNSET


class Patch(NamedTuple):
    """Gives back a file's earlier text to the byte, for as long as nobody else has changed it."""

    digest: str
    start: int
    end: int
    earlier: str


class Edit(msgspec.Struct, omit_defaults=True):
    kind: Literal["file", "value", "item"]
    path: str  # from the harness's folder, so that a copy of a home folder undoes its own files
    keys: tuple[str, ...]
    value: Any  # of a file, its digest
    previous: Any = _ABSENT
    patch: Patch | None = None
    is_shared: bool = False

    def is_same(self, other: "Edit") -> bool:
        return (self.kind, self.path, self.keys, self.value) == (other.kind, other.path, other.keys, other.value)


def digest(text: str | None) -> str:
    return "" if text is None else hashlib.sha256(text.encode()).hexdigest()


def holds(file: UserFile, edit: Edit) -> bool:
    if edit.kind == "file":
        return digest(file.text) == edit.value
    found = _lookup(file.settings(), edit.keys)
    if edit.kind == "item":
        return isinstance(found, list) and edit.value in found
    return _includes(found, edit.value)


def was_last_to_change(file: UserFile, edit: Edit) -> bool:
    return edit.patch is not None and edit.patch.digest == digest(file.text)


def replace_file(file: UserFile, edit: Edit, text: str) -> None:
    edit.previous = _ABSENT if file.text is None else file.text
    file.text = text


def additions(file: UserFile, edit: Edit) -> Any:
    """The keys that the user has added to Transit's entry, such as a timeout."""
    return _without(_lookup(file.settings(), edit.keys), edit.value) if edit.kind == "value" else {}


def apply(file: UserFile, edit: Edit, additions: Any) -> list[tuple[str, ...]]:
    """Puts a value or an item in, notes the way back in `edit`, and gives the keys of the containers that it made."""
    before, settings, keys = file.text or "", file.settings(), edit.keys
    value = _merged(edit.value, additions)
    depth = max(depth for depth in range(len(keys) + 1) if _lookup(settings, keys[:depth]) not in (_ABSENT, None))
    found = _lookup(settings, keys[:depth])
    if depth < len(keys):
        _expect(file, keys[:depth], found, dict)
        _put_nested(file, keys, depth, [value] if edit.kind == "item" else value)
    elif edit.kind == "item":
        _expect(file, keys, found, list)
        file.put((*keys, len(found)), value)
    else:
        edit.previous = found
        file.put(keys, value)
    edit.patch = _way_back(before, file.text or "")
    containers = len(keys) if edit.kind == "item" else len(keys) - 1
    return [keys[:length] for length in range(depth + 1, containers + 1)]


def undo(file: UserFile, edit: Edit) -> None:
    if file.text is None:
        return
    if edit.kind == "file":
        file.text = None if edit.previous is _ABSENT else edit.previous
    elif edit.patch and was_last_to_change(file, edit):
        file.text = file.text[: edit.patch.start] + edit.patch.earlier + file.text[edit.patch.end :]
    elif edit.kind == "item":
        if holds(file, edit):
            file.drop((*edit.keys, _lookup(file.settings(), edit.keys).index(edit.value)))
    elif _is_still_ours(file, edit):
        if edit.previous is _ABSENT:
            file.drop(edit.keys)
        else:
            file.put(edit.keys, edit.previous)


def drop_if_empty(file: UserFile, keys: Keys) -> None:
    if _lookup(file.settings(), keys) in ({}, []):
        file.drop(keys)


def _is_still_ours(file: UserFile, edit: Edit) -> bool:
    """Tells whether to undo a value. A shared setting that the user has changed since is theirs now."""
    found = _lookup(file.settings(), edit.keys)
    return found is not _ABSENT and (not edit.is_shared or _includes(found, edit.value))


def _put_nested(file: UserFile, keys: tuple[str, ...], depth: int, value: Any) -> None:
    file.put(keys[: depth + 1], reduce(lambda inner, key: {key: inner}, reversed(keys[depth + 1 :]), value))


def _expect(file: UserFile, keys: tuple[str, ...], found: Any, kind: type) -> None:
    if not isinstance(found, kind):
        raise file.error(f"has a `{'.'.join(keys)}` that is not {'a list' if kind is list else 'a table of keys'}")


def _lookup(settings: Any, keys: Keys) -> Any:
    for key in keys:
        settings = settings.get(key, _ABSENT) if isinstance(settings, dict) else _ABSENT
    return settings


def _includes(found: Any, wanted: Any) -> bool:
    if isinstance(found, dict) and isinstance(wanted, dict):
        return all(_includes(found.get(key, _ABSENT), value) for key, value in wanted.items())
    return found == wanted


def _without(found: Any, ours: Any) -> dict[str, Any]:
    if not (isinstance(found, dict) and isinstance(ours, dict)):
        return {}
    inner = {key: rest for key in ours if (rest := _without(found.get(key), ours[key]))}
    return {key: value for key, value in found.items() if key not in ours} | inner


def _merged(ours: Any, theirs: Any) -> Any:
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        return ours
    return ours | theirs | {key: _merged(value, theirs.get(key)) for key, value in ours.items()}


def _way_back(before: str, after: str) -> Patch:
    start = _shared_length(before, after)
    tail = _shared_length(before[start:][::-1], after[start:][::-1])
    return Patch(digest(after), start, len(after) - tail, before[start : len(before) - tail])


def _shared_length(one: str, other: str) -> int:
    return bisect_left(range(1, len(one) + 1), True, key=lambda length: not other.startswith(one[:length]))
