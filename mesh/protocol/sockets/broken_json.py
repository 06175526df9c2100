"""Reads what a strict JSON parser refuses, so that whoever sent it can still be answered."""

import contextlib
import json
import re
from typing import Any

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_MEMBER = re.compile(rf"({_STRING})\s*+:\s*+({_STRING}|-?\d{{1,30}}(?![\d.eE]))", re.DOTALL)
_TOKEN = re.compile(rf"{_STRING}?|[\[{{]++|[\]}}]++", re.DOTALL)
# Escapes are matched from the left, so that `\\ud800` is taken for a backslash and five letters.
_ESCAPE = re.compile(r"\\(?:ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2})|.)", re.IGNORECASE)


def mended_text(data: str | bytes) -> str:
    """Gives the JSON with U+FFFD in place of each byte that is not UTF-8 and each half of a surrogate pair."""
    encoded = data.encode(errors="replace") if isinstance(data, str) else data
    return _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], encoded.decode(errors="replace"))


def outer_members(data: str | bytes) -> dict[str, Any]:
    """Gives the outermost object's strings and whole numbers, even if it is cut off or nested too deeply to parse."""
    text = mended_text(data)
    members: dict[str, Any] = {}
    depth = 0
    for token in _TOKEN.finditer(text):
        if token[0][0] in "[{":
            depth += len(token[0])
        elif token[0][0] in "]}":
            depth -= len(token[0])
        elif depth == 1 and (member := _MEMBER.match(text, token.start())):
            with contextlib.suppress(ValueError):
                members[json.loads(member[1])] = json.loads(member[2])
    return members
