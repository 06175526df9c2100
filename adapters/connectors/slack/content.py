"""What a Slack message holds: its text as it was typed, its blocks, its attachments and its files."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from adapters.connectors import payloads
from mesh.protocol.adapters.content import (
    File,
    Link,
    Part,
    Quote,
    Remark,
    Said,
    Unshown,
    as_quotation,
    as_table,
    linked,
)

Fields = Mapping[str, Any]

_MARKUP = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_PLAIN_SUBTYPES = ("", "file_share", "thread_broadcast")
_AUTHORS = ("author_name", "author_subname", "author_id", "service_name")
_DEEPEST_FORWARD = 5
_GONE = {"tombstone": "It was deleted.", "hidden_by_limit": "The workspace's plan hides it."}


class SharedFile(Struct):
    id: str = ""
    name: str = ""
    title: str = ""
    mimetype: str = ""
    size: int = 0
    mode: str = ""
    is_external: bool = False
    external_url: str = ""
    url_private: str = ""
    url_private_download: str = ""

    @property
    def url(self) -> str:
        return self.url_private_download or self.url_private


def as_typed(text: str) -> str:
    """Undoes Slack's markup and escapes. A user or channel that comes without its name keeps its id."""
    return _MARKUP.sub(_typed, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _typed(markup: re.Match[str]) -> str:
    target, label = markup[1], markup[2] or ""
    if target.startswith(("@", "#")):
        return target[0] + (label or target[1:]).removeprefix(target[0])
    if target.startswith("!date^"):
        return label or target
    if target.startswith("!"):
        return "@" + (label or target[1:].removeprefix("subteam^")).removeprefix("@")
    return linked(label or target.removeprefix("mailto:"), target)


def read(text: str, subtype: str, blocks: object, attachments: object, files: object) -> Said:
    reader = _Reader()
    reader.add_text(as_typed(text), blocks)
    reader.each(attachments, reader.add_attachment, "an attachment")
    reader.each(files, reader.add_file, "a file")
    if subtype == "me_message":
        reader.parts.append(Remark("Said with /me"))
    elif subtype not in _PLAIN_SUBTYPES:
        reader.parts.append(Unshown(f"whatever else a message of the subtype {subtype} holds"))
    return Said(reader.words, reader.parts or ([] if reader.words else [Unshown("a message without text")]))


class _Reader:
    """Collects one person's words, and what comes with them."""

    def __init__(self, depth: int = 0) -> None:
        self._depth = depth
        self._paragraphs: list[str] = []
        self.parts: list[Part] = []

    @property
    def words(self) -> str:
        return "\n\n".join(filter(None, self._paragraphs))

    def each(self, items: object, add: Callable[[Any], None], what: str) -> None:
        """Adds the items of a list, so that one which cannot be read costs no other."""
        for item in items if isinstance(items, list) else filter(None, [items]):
            try:
                add(item)
            except payloads.MALFORMED:
                self.parts.append(Unshown(f"{what} in a form that it does not know"))

    def add_text(self, text: str, blocks: object) -> None:
        def add_block(block: Fields) -> None:
            written = self._element(block)
            # Slack spells out what a person types in `text`, and again in a block of rich text.
            is_repeated = written in text or (block["type"] == "rich_text" and text)
            if not is_repeated:
                self._paragraphs.append(written)

        self._paragraphs.append(text)
        self.each(blocks, add_block, "a block")

    def add_file(self, fields: Fields) -> None:
        file = msgspec.convert(fields, SharedFile)
        name = file.name or file.title or file.id
        if file.is_external or file.mode == "external":
            self.parts.append(Link(file.external_url or file.url, name))
        else:
            self.parts.append(
                File(name, file.url or file.id, file.size, file.mimetype, problem=_GONE.get(file.mode, ""))
            )

    def add_attachment(self, attachment: Fields) -> None:
        """Adds a forwarded message, a link's preview, a pasted table or an app's card."""
        if "blocks" in attachment and attachment.keys() <= {"id", "blocks", "fallback", "color"}:
            blocks = attachment["blocks"]
            if all(block["type"] == "table" for block in blocks):
                self.add_text("", blocks)
                return
        if self._depth >= _DEEPEST_FORWARD:
            self.parts.append(Unshown("a message that was forwarded too many times"))
            return
        inner = _Reader(self._depth + 1)
        inner.add_card(attachment)
        author = next((attachment[key] for key in _AUTHORS if attachment.get(key)), "")
        source = attachment.get("from_url") or attachment.get("original_url")
        if attachment.get("is_share") or attachment.get("is_msg_unfurl"):
            how = "Forwarded"
        else:
            how = "Link preview" if source else "Attached"
        self.parts.append(Quote(str(author), inner.words, inner.parts + ([Link(str(source))] if source else []), how))

    def add_card(self, card: Fields) -> None:
        title = linked(as_typed(card.get("title", "")), card.get("title_link", ""))
        self._paragraphs += [as_typed(card.get("pretext", "")), title]
        shared = [block for each in card.get("message_blocks", []) for block in each["message"].get("blocks", [])]
        self.add_text(as_typed(card.get("text", "")), shared or card.get("blocks"))
        fields = [f"{field.get('title', '')}: {field.get('value', '')}" for field in card.get("fields", [])]
        self._paragraphs += [as_typed("\n".join(fields)), as_typed(card.get("footer", ""))]
        self.each(card.get("attachments"), self.add_attachment, "an attachment")
        self.each(card.get("files"), self.add_file, "a file")
        self.parts += [Link(str(card[key])) for key in ("image_url", "video_url") if key in card]
        self.parts += [
            Link(str(each["url"]), str(each.get("text", ""))) for each in card.get("actions", []) if "url" in each
        ]
        if not self.words and not self.parts:
            self._paragraphs.append(as_typed(card.get("fallback", "")))

    def _element(self, element: Fields) -> str:
        """Writes out a block, or anything within one."""
        inner = [self._element(each) for each in element.get("elements", [])]
        match kind := element["type"]:
            case "text" | "raw_text" | "plain_text" | "markdown" | "raw_number":
                text = str(element.get("text", element.get("value", "")))
                return f"~{text}~" if element.get("style", {}).get("strike") else text
            case "mrkdwn":
                return as_typed(element["text"])
            case "link" | "message_mention":
                return linked(element.get("text", ""), element.get("url", ""))
            case "user" | "usergroup" | "channel":
                return ("#" if kind == "channel" else "@") + element[f"{kind}_id"]
            case "broadcast":
                return f"@{element['range']}"
            case "emoji":
                return f":{element['name']}:"
            case "date" | "color":
                return str(element.get("fallback") or element.get("timestamp") or element["value"])
            case "rich_text_section":
                return "".join(inner)
            case "rich_text_quote":
                return as_quotation("".join(inner))
            case "rich_text_preformatted":
                return f"```\n{''.join(inner)}\n```"
            case "rich_text_list":
                return "\n".join(f"{'  ' * min(element.get('indent', 0), 8)}- {item}" for item in inner)
            case "rich_text" | "context" | "actions":
                return "\n".join(inner)
            case "table":
                return as_table([self._element(cell) if cell else "" for cell in row] for row in element["rows"])
            case "section" | "header" | "button":
                texts = [element.get("text"), *element.get("fields", []), element.get("accessory")]
                return linked("\n".join(self._element(text) for text in texts if text), element.get("url", ""))
            case "image" | "video" if url := element.get("image_url") or element.get("video_url"):
                return linked(element.get("alt_text", ""), url)
            case "divider":
                return ""
        self.parts.append(Unshown(f"a block of the type {kind}"))
        return "\n".join(inner)
