"""What came with a person's own words in a chat or a mail, and how a model is shown the whole.

Transit's remarks stand in brackets at the start of a line. Every line of somebody else's starts with `>`, so nothing
that they write can pass for such a remark, or for the words of the person who quoted them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, structs

from mesh.protocol import limits
from mesh.protocol.text import one_line

MOST_PARTS = 100
ANSWERED = "In answer to a message"  # This is `Quote.how` for the message that a person replies to.

_NAME_CODE_POINTS = 200
_NO_BRACKETS = str.maketrans("[]<>", "()()")
_CUT_NOTE_BYTES = 64
_GAP = "\n\n"


class File(Struct, frozen=True, tag=True):
    """A file. The hub fetches it, and then fills in `attachment_id` or `problem`."""

    name: str
    source: str = ""  # This is what the connector's `download` needs to find it.
    size: int = 0  # This is as the service states it, if it does.
    content_type: str = ""
    attachment_id: str = ""
    problem: str = ""


class Link(Struct, frozen=True, tag=True):
    """A link that is not in the text, such as a button's."""

    url: str
    title: str = ""


class Remark(Struct, frozen=True, tag=True):
    """What Transit says about a message, such as the task that it is a comment on."""

    text: str


class Unshown(Struct, frozen=True, tag=True):
    """Something that Transit cannot show, under the service's name for it."""

    what: str


class Quote(Struct, frozen=True, tag=True):
    """Words that are not the sender's own, with whatever came with them."""

    author: str
    text: str
    parts: "Sequence[Part]" = ()
    how: str = "Quoted"


Part = File | Link | Remark | Unshown | Quote


class Said(NamedTuple):
    words: str
    parts: list[Part]


def forward(author: str, text: str, parts: Sequence[Part] = ()) -> Quote:
    return Quote(author, text, parts, how="Forwarded")


def linked(label: str, url: str) -> str:
    """Writes a link within a text. A target that the label already spells out is not repeated."""
    spelt = (label, f"http://{label}", f"https://{label}", f"mailto:{label}", f"tel:{label}")
    if not url or url in spelt or url.removesuffix("/") in spelt:
        return label
    return f"{label} ({url})" if label.strip() else url


def as_quotation(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())


def as_table(rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(' '.join(cell.split()) for cell in row)} |" for row in rows)


def files_in(parts: Sequence[Part]) -> Iterator[File]:
    for part in parts:
        if isinstance(part, File):
            yield part
        elif isinstance(part, Quote):
            yield from files_in(part.parts)


def with_files_changed(parts: Sequence[Part], change: Callable[[File], File]) -> list[Part]:
    """Gives the parts with each file replaced, in the order of `files_in`."""
    changed: list[Part] = []
    for part in parts:
        if isinstance(part, File):
            changed.append(change(part))
        elif isinstance(part, Quote):
            changed.append(structs.replace(part, parts=with_files_changed(part.parts, change)))
        else:
            changed.append(part)
    return changed


def render(words: str, parts: Sequence[Part] = ()) -> str:
    """Writes a person's own words and then the parts, as one body. Whatever is cut to fit it is named."""
    blocks = _blocks(words, parts)
    share = _fair_share([_size(block) for block in blocks], limits.BODY_BYTES - len(_GAP) * (len(blocks) - 1))
    return _GAP.join(_cut(block, share) for block in blocks)


def is_shown(part: Part, body: str) -> bool:
    """Says whether a body that was written earlier has the part, whatever has become of its files since."""
    match part:
        case File():
            return _name(part.name) in body
        case Quote():
            heading_and_text = _block(structs.replace(part, parts=()))[:_NAME_CODE_POINTS]
            return heading_and_text in body and all(is_shown(file, body) for file in files_in(part.parts))
    return _block(part) in body


def _blocks(text: str, parts: Sequence[Part]) -> list[str]:
    shown = list(parts[:MOST_PARTS])
    if len(parts) > MOST_PARTS:
        shown.append(Remark(f"Left out: {len(parts) - MOST_PARTS:,} more parts"))
    return [block for block in (text, *map(_block, shown)) if block]


def _block(part: Part) -> str:
    match part:
        case Quote():
            heading = f"[{part.how} from {_name(part.author) or 'somebody unnamed'}]"
            return f"{heading}\n{as_quotation(_GAP.join(_blocks(part.text, part.parts)))}".rstrip()
        case File(attachment_id=""):
            reason = f" ({_remark(part.problem).rstrip('.')})" if part.problem else ""
            return f"[File not downloaded: {_name(part.name) or 'unnamed'}{reason}]"
        case File():
            return f"[File: {_name(part.name) or 'unnamed'}, attachment {part.attachment_id}]"
        case Link():
            return f"[Link: {linked(_name(part.title), _address(part.url))}]"
        case Unshown():
            return f"[Transit cannot show: {_name(part.what)}]"
        case Remark():
            return f"[{_remark(part.text)}]"


def _remark(text: str, code_points: int = limits.LABEL_CODE_POINTS) -> str:
    """Keeps somebody's text on its line and within its brackets."""
    line = " ".join(one_line(text).translate(_NO_BRACKETS).split())
    return line if len(line) <= code_points else line[:code_points] + "…"


def _name(text: str) -> str:
    return _remark(text, _NAME_CODE_POINTS)


def _address(url: str) -> str:
    return "%20".join(one_line(url).replace("[", "%5B").replace("]", "%5D").split())


def _fair_share(sizes: list[int], room: int) -> int:
    """Gives the most bytes that any block may have. Short ones stay whole, and the long ones share what is left."""
    share = room
    for place, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - place)
        if size > share:
            break
        room -= size
    return share


def _cut(block: str, most_bytes: int) -> str:
    if _size(block) <= most_bytes:
        return block
    kept = block.encode(errors="replace")[: most_bytes - _CUT_NOTE_BYTES].decode(errors="ignore")
    return f"{kept}\n[Cut to fit: {len(block) - len(kept):,} more characters are left out]"


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
