"""A mail's HTML as plain text that keeps its rows, its links' targets and its quotations."""

import re
import secrets
from typing import TYPE_CHECKING, NamedTuple

from mesh.protocol.adapters.content import Link, as_table, linked

if TYPE_CHECKING:
    from turbohtml import Document, Element

_DEEPEST_QUOTATION = 10
_TABLE_PARTS = "table, caption, thead, tbody, tfoot, tr, td, th"


class Page(NamedTuple):
    text: str
    links: list[Link]
    has_table: bool


def read(html: str) -> Page:
    import turbohtml  # It is slow to load, and every command of the hub imports the connectors.

    def enclose(element: "Element", before: str, after: str) -> None:
        element.insert_before(turbohtml.Text(before))
        element.insert_after(turbohtml.Text(after))

    document = turbohtml.parse(html)
    links = []
    for anchor in document.select("a[href]"):
        label, url = " ".join(anchor.text.split()), _attribute(anchor, "href")
        if url and not url.startswith("#"):
            links.append(Link(url, label))
            enclose(anchor, "", linked(label, url).removeprefix(label))
    for image in document.select("img"):
        enclose(image, "", _described(image))
    for struck in document.select("del, s, strike"):
        enclose(struck, "~~", "~~")
    # No text can imitate a mark that is made up afresh.
    mark = secrets.token_hex(8)
    for quotation in document.select("blockquote"):
        quotation.tag = "div"
        enclose(quotation, f"{mark}(", f"{mark})")
    rows = _rows_of_data(document)
    for row, cells in rows:
        line = as_table([[cell.to_text() for cell in cells]])
        row.clear()
        row.append(turbohtml.Text(line))
    # Other tables only lay the mail out. Rendered as a grid, they would lose their paragraphs and captions.
    for element in document.select(_TABLE_PARTS):
        element.tag = "div"
    return Page(_with_quotations(document.to_text(), mark), links, bool(rows))


def _attribute(element: "Element", name: str) -> str:
    return str(element.attrs.get(name) or "").strip()


def _described(image: "Element") -> str:
    """Names a picture. One that is a part of the mail is among its files too, and one of a pixel only tracks it."""
    source = _attribute(image, "src")
    if {_attribute(image, "width"), _attribute(image, "height")} & {"0", "1"}:
        return ""
    if source.startswith("data:"):
        source = "embedded, and left out"
    return f" (picture: {linked(_attribute(image, 'alt'), '' if source.startswith('cid:') else source) or 'attached'}) "


def _rows_of_data(document: "Document") -> list[tuple["Element", list["Element"]]]:
    rows = [(row, row.select("td, th")) for row in document.select("tr") if not row.select_one("table")]
    return [(row, cells) for row, cells in rows if len(cells) > 1]


def _with_quotations(text: str, mark: str) -> str:
    first, *rest = re.split(rf"{mark}([()])", text)
    blocks, depth = [first.strip("\n")], 0
    for edge, piece in zip(rest[::2], rest[1::2], strict=True):
        depth = max(depth + (1 if edge == "(" else -1), 0)
        prefix = "> " * min(depth, _DEEPEST_QUOTATION)
        blocks.append("\n".join((prefix + line).rstrip() for line in piece.strip("\n").splitlines()))
    return "\n".join(filter(None, blocks))
