"""Reading who a mail is from, and writing the answer to one."""

import email.policy
import re
from collections.abc import Mapping
from dataclasses import dataclass
from email.header import Header
from email.message import EmailMessage
from email.utils import getaddresses
from typing import Any

from adapters.connectors.gmail import mime

MARKER = "X-Transit-Delivery"

_ADDRESS = re.compile(r"[\w!#$%&'*+/=^`{|}~.-]{1,64}@[\w.-]{1,253}", re.ASCII)
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,250}>")
_REFERENCES = 20


@dataclass(frozen=True)
class Mail:
    """Holds what the connector needs of one received mail."""

    sender: str
    reply_to: str
    subject: str
    references: list[str]  # ending in its own id
    is_automatic: bool
    is_forged: bool


def read_mail(whole: mime.MimePart) -> Mail:
    headers = {name.lower(): value for name, value in reversed(whole.headers.items())}
    sender = _address(headers.get("from", ""))
    subject = _single_line(mime.decode_words(headers.get("subject", "")))
    earlier = headers.get("references") or headers.get("in-reply-to", "")
    return Mail(
        sender=sender,
        reply_to=_address(headers.get("reply-to", "")) or sender,
        subject=subject,
        references=_MESSAGE_ID.findall(f"{earlier} {headers.get('message-id', '')}")[-_REFERENCES:],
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


def write_reply(target: Mapping[str, Any], text: str, marker: str) -> bytes:
    """Gmail adds From. Every header is written as it stands, so none can be decoded into a second one."""
    subject = target["subject"] if target["subject"].lower().startswith("re:") else f"Re: {target['subject']}"
    headers = {"To": target["to"], "Subject": _encoded(subject), "Auto-Submitted": "auto-replied", MARKER: marker}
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
