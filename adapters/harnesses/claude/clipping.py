"""Fits an envelope into one monitor event, so that Claude Code never cuts it without saying how to read the rest."""

import re

from adapters.harnesses.relaying.escaping import flagged, split_envelope
from mesh.protocol.envelope import disarm

# Claude Code cuts at 500 and 3,000 UTF-16 units. The margin is for `disarm`.
_LINE, _EVENT = 490, 2950


def fit(envelope: str) -> str:
    head, body, footer = split_envelope(envelope)
    kept = _beginning(body, room=_EVENT - _size("\n".join([flagged(head), "", *footer])))
    # Claude Code trims every line, and code without its indentation is not the message that was sent.
    if kept != body or any(line.strip() and line[0].isspace() for line in body):
        head = flagged(head)
    if _size(head) > _LINE:
        head = re.sub(r'" (?=\w+=")', '"\n', head)
    # A cut can turn `<transitive` into the start of a tag.
    return "\n".join([head, disarm("\n".join(kept)), *footer])


def _beginning(lines: list[str], room: int) -> list[str]:
    kept = []
    for line in lines:
        if room < 0:
            break
        kept.append(part := _cut(line, min(_LINE, room)))
        if part != line:
            break
        room -= _size(line) + 1
    return kept


def _cut(text: str, size: int) -> str:
    return text.encode("utf-16-le")[: 2 * size].decode("utf-16-le", errors="ignore")


def _size(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
