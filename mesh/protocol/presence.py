"""What is said of an agent's presence, alike by the hub and by a daemon."""

from typing import Protocol

from mesh.protocol import limits
from mesh.protocol.text import label, quoted_words

BLOCKED = "blocked"
FAILED = "failed"
SEARCHED = ("address", "harness", "cwd", "title", "repo", "branch")  # the fields that a query matches

_QUERY_WORDS = 16


class Presence(Protocol):
    @property
    def status(self) -> str: ...
    @property
    def attention(self) -> str: ...
    @property
    def detail(self) -> str: ...
    @property
    def push(self) -> bool: ...


def read_attention(attention: str | None, detail: str | None) -> tuple[str, str]:
    """Gives the two as they are kept. An attention that this version does not know counts as none."""
    attention = (attention or "").strip().lower()
    if attention not in (BLOCKED, FAILED):
        return "", ""
    return attention, label(detail or "")[: limits.OWN_WORDS_CODE_POINTS]


def query_words(query: str | None) -> list[str]:
    return (query or "").split()[:_QUERY_WORDS]


def detail_in_brackets(agent: Presence) -> str:
    """Gives the agent's own words on its attention, to follow a phrase, or nothing if it has none."""
    return f" ({quoted_words(agent.detail)})" if agent.detail else ""


def note_on_recipient(recipient: Presence) -> str | None:
    """Tells a sender why its message may not be acted on soon."""
    if recipient.status == "offline":
        return "The recipient is offline and cannot be pushed to; the message waits until it is back."
    sentences = []
    detail = detail_in_brackets(recipient)
    if recipient.attention == BLOCKED:
        sentences.append(f"The recipient is blocked{detail}: it waits for a person at its own window.")
    if recipient.attention == FAILED:
        sentences.append(f"The recipient's last turn failed{detail}, so it may be unable to answer.")
    if not recipient.push:
        sentences.append("The recipient cannot be pushed to, and sees this only when it reads its inbox.")
    return " ".join(sentences) or None
