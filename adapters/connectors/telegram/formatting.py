"""Telegram's two kinds of formatted text, entities and rich messages, as plain text that loses no meaning."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from adapters.connectors.telegram.objects import MEDIA, Entity, file_of
from mesh.protocol.adapters.content import Part, Unshown, as_quotation, as_table, linked

_QUOTATIONS = ("blockquote", "expandable_blockquote", "pullquote")
# Other styles, such as bold, change nothing in what the words mean.
_MARKS = {"code": ("`", "`"), "strikethrough": ("~~", "~~"), "superscript": ("^", ""), "subscript": ("_", "")}
_UNIT_BYTES = 2


def with_entities(text: str, entities: Sequence[Entity]) -> str:
    """Writes into the text what its entities add: links' targets, code, deletions and quotations."""
    units = text.encode("utf-16-le", "surrogatepass")  # Offsets count UTF-16 units.
    marks: dict[int, str] = defaultdict(str)

    def between(start: int, end: int) -> str:
        return units[start * _UNIT_BYTES : end * _UNIT_BYTES].decode("utf-16-le", "replace")

    length = len(units) // _UNIT_BYTES
    quotations = []
    for entity in sorted(entities, key=lambda entity: (entity.offset, -entity.length)):
        start, end = max(entity.offset, 0), min(entity.offset + entity.length, length)
        if start < end and entity.type in _QUOTATIONS:
            quotations.append(range(start, end))
        elif start < end:
            opening, closing = _marks_of(entity, between(start, end))
            marks[2 * start + 1] += opening  # At one offset, what closes comes before what opens.
            marks[2 * end] = closing + marks[2 * end]

    def marked(start: int, end: int) -> str:
        pieces = []
        for place in sorted(place for place in marks if 2 * start < place <= 2 * end):
            pieces += [between(start, place // 2), marks[place]]
            start = place // 2
        return "".join(pieces) + between(start, end)

    lines, done = [], 0
    for quotation in quotations:
        if quotation.stop > done:
            lines.append(marked(done, quotation.start).strip("\n"))
            lines.append(as_quotation(marked(max(done, quotation.start), quotation.stop)))
            done = quotation.stop
    rest = marked(done, length)
    return "\n".join(filter(None, [*lines, rest.removeprefix("\n") if lines else rest]))


def _marks_of(entity: Entity, label: str) -> tuple[str, str]:
    if entity.type == "pre":
        return f"```{entity.language}\n", "\n```"
    if entity.url:
        return "", linked(label, entity.url).removeprefix(label)
    if entity.user:
        return "", f" (user {entity.user.id})"
    return _MARKS.get(entity.type, ("", ""))


class RichMessage:
    """Writes out a rich message's blocks, and collects in `parts` their files and whatever it does not know."""

    def __init__(self) -> None:
        self.parts: list[Part] = []

    def blocks(self, blocks: Sequence[Mapping[str, Any]], gap: str = "\n\n") -> str:
        return gap.join(filter(None, map(self._block, blocks)))

    def _block(self, block: Mapping[str, Any]) -> str:
        # A caption is an object with a text and a credit, except on a table.
        caption = block.get("caption", "")
        credit = block.get("credit") or (caption.get("credit", "") if isinstance(caption, dict) else "")
        lines = [self._text(block.get("summary", "")), self._middle(block), self._text(caption)]
        text = "\n".join(filter(None, [*lines, f"— {self._text(credit)}" if credit else ""]))
        return as_quotation(text) if block["type"] in _QUOTATIONS else text

    def _middle(self, block: Mapping[str, Any]) -> str:
        match kind := block["type"]:
            case "list":
                return "\n".join(map(self._item, block["items"]))
            case "table":
                return as_table([self._text(cell.get("text", "")) for cell in row] for row in block["cells"])
            case "pre":
                return f"```{block.get('language', '')}\n{self._text(block['text'])}\n```"
            case "mathematical_expression":
                return str(block["expression"])
            case "buttons":
                return " ".join(map(self._text, block["buttons"]))
            case "map":
                return f"Map of {block['location']['latitude']}, {block['location']['longitude']}"
            case "divider" | "anchor":
                return ""
        if kind in MEDIA:
            self.parts.append(file_of(kind, block[kind]))
        elif "text" not in block and "blocks" not in block:
            self.parts.append(Unshown(f"a block of the type {kind}"))
        return self._text(block.get("text", "")) + self.blocks(block.get("blocks", []))

    def _item(self, item: Mapping[str, Any]) -> str:
        box = ("[x] " if item.get("is_checked") else "[ ] ") if item.get("has_checkbox") else ""
        text = self.blocks(item.get("blocks", []), gap="\n").replace("\n", "\n  ")
        return f"{item.get('label') or '-'} {box}{text}"

    def _text(self, text: Any) -> str:
        if isinstance(text, str):
            return text
        if isinstance(text, list):
            return "".join(map(self._text, text))
        inner = next((text[key] for key in ("text", "button", "alternative_text", "expression") if key in text), None)
        if inner is None and text.get("type") != "anchor":
            self.parts.append(Unshown(f"text of the type {text.get('type')}"))
        opening, closing = _MARKS.get(text.get("type"), ("", ""))
        target = text.get("url") or text.get("email_address") or text.get("phone_number", "")
        return linked(opening + self._text(inner or "") + closing, str(target))
