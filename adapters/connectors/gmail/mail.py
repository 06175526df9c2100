"""Reading a mail, and writing the answer to one."""

import contextlib
import email
import email.policy
import re
from collections.abc import Mapping
from dataclasses import dataclass
from email.header import Header
from email.message import EmailMessage
from email.utils import getaddresses
from typing import Any

import webencodings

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
    """Holds what the connector needs of one received mail."""

    sender: str
    reply_to: str
    subject: str
    references: list[str]  # ending in its own id
    is_automatic: bool
    is_forged: bool
    message: EmailMessage

    @property
    def content(self) -> str:
        """Gives the subject, the text and the files' names. It is read late, so a stranger's mail costs little."""
        files = filter(None, (part.get_filename() for part in self.message.walk()))
        return payloads.with_files(f"Subject: {self.subject}\n\n{_text(self.message)}".strip(), files)


def read_mail(raw: bytes) -> Mail:
    message = email.message_from_bytes(raw, policy=email.policy.default)
    headers: dict[str, str] = {}
    for name, value in message.raw_items():
        headers.setdefault(name.lower(), " ".join(value[:_HEADER_CHARACTERS].split()))
    sender = _address(headers.get("from", ""))
    subject = _single_line(str(email.policy.default.header_factory("subject", headers.get("subject", ""))))
    earlier = headers.get("references") or headers.get("in-reply-to", "")
    return Mail(
        sender=sender,
        reply_to=_address(headers.get("reply-to", "")) or sender,
        subject=subject,
        references=_MESSAGE_ID.findall(f"{earlier} {headers.get('message-id', '')}")[-_REFERENCES:],
        is_automatic=_is_automatic(headers, sender),
        is_forged=_is_forged(headers.get("authentication-results", "").lower()),
        message=message,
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
    text = _decode(data, part.get_content_charset("utf-8"))
    if part.get_content_subtype() == "html":
        text = _html_to_text(text)
    whole = text.replace("\r\n", "\n").strip().encode(errors="replace")
    return whole[:_TEXT_BYTES].decode(errors="ignore") + ("\n[cut]" if len(whole) > _TEXT_BYTES else "")


def _decode(data: bytes, label: str) -> str:
    """Reads a charset's label as browsers and mail programs do: by `gb2312`, for one, senders mean its superset."""
    encoding = webencodings.lookup(label)
    if encoding is None or encoding.name == "replacement":
        # Mail still comes in charsets that the web has given up, such as UTF-7 and ISO-2022-KR.
        with contextlib.suppress(LookupError, ValueError):
            return data.decode(label, "replace")
    text, _ = webencodings.decode(data, encoding or webencodings.UTF8)
    return text


def _html_to_text(html: str) -> str:
    import turbohtml  # It is slow to load, and every command of the hub imports the connectors.

    document = turbohtml.parse(html)
    # Mail is laid out with tables. Rendered as a grid, they would lose their paragraphs and captions.
    for element in document.select("table, caption, thead, tbody, tfoot, tr, td, th"):
        element.tag = "div"
    return document.to_text()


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
