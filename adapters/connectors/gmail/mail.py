"""Reading a mail, and writing the answer to one."""

import email
import email.policy
import re
from collections.abc import Mapping
from dataclasses import dataclass
from email.header import Header
from email.message import EmailMessage
from email.utils import getaddresses
from html.parser import HTMLParser
from typing import Any

from adapters.connectors import payloads
from mesh.protocol import limits

MARKER = "X-Transit-Delivery"

_ADDRESS = re.compile(r"[\w!#$%&'*+/=^`{|}~.-]{1,64}@[\w.-]{1,253}", re.ASCII)
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,250}>")
_REFERENCES = 20
_HEADER_CHARACTERS = 4000  # the standard parser takes more than linear time over a header
_TEXT_BYTES = limits.BODY_BYTES - 16 * limits.KIB  # leaves room for the subject and the files' names


@dataclass(frozen=True)
class Mail:
    sender: str
    reply_to: str
    subject: str
    references: list[str]  # ending in its own id
    content: str
    is_automatic: bool
    is_forged: bool


def read_mail(raw: bytes) -> Mail:
    message = email.message_from_bytes(raw, policy=email.policy.default)
    headers: dict[str, str] = {}
    for name, value in message.raw_items():
        headers.setdefault(name.lower(), " ".join(value[:_HEADER_CHARACTERS].split()))
    sender = _address(headers.get("from", ""))
    subject = _single_line(str(email.policy.default.header_factory("subject", headers.get("subject", ""))))
    earlier = headers.get("references") or headers.get("in-reply-to", "")
    files = filter(None, (part.get_filename() for part in message.walk()))
    return Mail(
        sender=sender,
        reply_to=_address(headers.get("reply-to", "")) or sender,
        subject=subject,
        references=_MESSAGE_ID.findall(f"{earlier} {headers.get('message-id', '')}")[-_REFERENCES:],
        content=payloads.with_files(f"Subject: {subject}\n\n{_text(message)}".strip(), files),
        is_automatic=_is_automatic(headers, sender),
        is_forged=_is_forged(headers.get("authentication-results", "").lower()),
    )


def _address(header: str) -> str:
    """The header's first address; empty unless it is a plain one."""
    address = next((address for _, address in getaddresses([header])), "")
    return address if _ADDRESS.fullmatch(address) else ""


def _single_line(text: str) -> str:
    return " ".join(re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text).split())[:500]


def _is_automatic(headers: Mapping[str, str], sender: str) -> bool:
    return (
        headers.get("auto-submitted", "no").lower().partition(";")[0].strip() != "no"
        or headers.get("precedence", "").lower() in ("bulk", "junk", "auto_reply")
        or headers.get("return-path") == "<>"
        or headers.get("content-type", "").lower().startswith("multipart/report")
        or sender.lower().startswith(("mailer-daemon@", "postmaster@"))
    )


def _is_forged(results: str) -> bool:
    """Whether Gmail, whose verdict is the topmost, checked the sender and was not satisfied."""
    return bool(results) and ("dmarc=fail" in results or not re.search(r"\b(dmarc|dkim|spf)=pass", results))


def _text(message: EmailMessage) -> str:
    if not (part := message.get_body(("plain", "html"))):
        return ""
    data = part.get_payload(decode=True)
    data = data[: limits.MIB] if isinstance(data, bytes) else b""
    try:
        text = data.decode(part.get_content_charset("utf-8"), "replace")
    except (LookupError, ValueError):
        text = data.decode(errors="replace")
    if part.get_content_subtype() == "html":
        text = _HtmlText.of(text)
    whole = text.replace("\r\n", "\n").strip().encode(errors="replace")
    return whole[:_TEXT_BYTES].decode(errors="ignore") + ("\n[cut]" if len(whole) > _TEXT_BYTES else "")


class _HtmlText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._hidden = False

    @classmethod
    def of(cls, html: str) -> str:
        parser = cls()
        parser.feed(html)
        parser.close()
        return re.sub(r"\n{3,}", "\n\n", "\n".join(line.strip() for line in "".join(parser._pieces).split("\n")))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._hidden = tag in ("script", "style", "title")
        if tag in ("br", "p", "div", "li", "tr", "blockquote", "h1", "h2", "h3"):
            self._pieces.append("\n")

    def handle_endtag(self, tag: str) -> None:
        self._hidden = False

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self._pieces.append(re.sub(r"\s+", " ", data))


def write_reply(target: Mapping[str, Any], text: str, delivery_id: str) -> bytes:
    """Gmail adds From. Every header is written as it stands, so none can be decoded into a second one."""
    subject = target["subject"] if target["subject"].lower().startswith("re:") else f"Re: {target['subject']}"
    headers = {"To": target["to"], "Subject": _encoded(subject), "Auto-Submitted": "auto-replied", MARKER: delivery_id}
    if references := target["references"]:
        headers |= {"In-Reply-To": references[-1], "References": "\r\n ".join(references)}
    body = EmailMessage(email.policy.SMTP)
    body.set_content(text, cte="quoted-printable")
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode() + body.as_bytes()


def _encoded(subject: str) -> str:
    if subject.isascii() and "=?" not in subject:
        return subject
    # A reader that decodes twice would turn a literal "=?…=0D=0A…?=" into a line break.
    return Header(subject.replace("=?", "= ?"), "utf-8", header_name="Subject").encode(linesep="\r\n")
