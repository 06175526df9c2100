"""Envelopes for a harness that alters what it is given, most often by escaping `<` but not `&`."""

import re

_FLAG = ' truncated="1"'
_LAST_ATTRIBUTE = ' schema="'
_FOOTER = ("<reply ", "<redelivery ", "</transit>")
_ENTITY_START = re.compile(r"&(?=[lg]t;)", re.IGNORECASE)


def split_envelope(envelope: str) -> tuple[str, list[str], list[str]]:
    """Gives its opening tag, the lines of its body and those of its footer."""
    head, *body = envelope.split("\n")
    footer: list[str] = []
    while body and body[-1].startswith(_FOOTER):
        footer.insert(0, body.pop())
    return head, body, footer


def flagged(head: str) -> str:
    """Gives the opening tag with the attribute that tells a model to call `read_message`."""
    return head if _FLAG in head else head.replace(_LAST_ATTRIBUTE, _FLAG + _LAST_ATTRIBUTE)


def prepare(envelope: str, escaped: str) -> str:
    """Readies an envelope for a harness that escapes these characters, and flags it if its body will be altered."""
    if not escaped:
        return envelope
    head, body, footer = split_envelope(envelope)
    if any(set(line) & set(escaped) or _ENTITY_START.search(line) for line in body):
        head = flagged(head)
    # The frame is about to become `&lt;transit`, which is just how a forged one in a body has been disarmed.
    return _ENTITY_START.sub("&amp;", "\n".join([head, *body, *footer]))


def unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">")
