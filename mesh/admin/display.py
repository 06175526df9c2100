"""How values look, in lists and templates alike. Everything that goes in is escaped."""

import re
from datetime import datetime

from django.db.models import Model
from django.urls import reverse
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe

from mesh.models import Agent, Message
from mesh.protocol.ids import timestamp
from mesh.protocol.text import one_line, printable

_TONES = {
    "good": ("idle", "connected", "injected", "replied", "handled", "posted", "ok", "accepted", "answered", "success"),
    "active": ("busy", "read", "invited", "unread", "open", "info"),
    "waiting": (
        "queued",
        "pending",
        "uncertain",
        "paused",
        "hold",
        "refusal",
        "reminder",
        "loop stopped",
        "blocked",
        "stalled",
        "warning",
    ),
    "bad": ("dead", "failed", "failing", "expired", "error"),
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words}
_LONGEST_EMOJI = 16  # in code points. One that was cut first would leave stray joiners.
_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"))


def tone(word: str) -> str:
    return _TONE_OF.get(word, "plain")


def badge(word: str) -> str:
    return format_html('<span class="t-badge t-{}">{}</span>', tone(word), word)


def status(agent: Agent) -> str:
    if agent.retired_at:
        return badge("retired")
    return badge((agent.attention or agent.status) if agent.is_fleet else agent.kind)


def ago(moment: datetime | None) -> str:
    if not moment:
        return "never"
    seconds = (timezone.now() - moment).total_seconds()
    words = next((f"{int(seconds // size)} {unit} ago" for size, unit in _UNITS if seconds >= size), "just now")
    return format_html('<time datetime="{0}" title="{0}">{1}</time>', timestamp(moment), words)


def lasted(start: datetime, end: datetime | None = None) -> str:
    """Gives the time from `start` until `end` or now, such as "2 h 5 min"."""
    minutes = int(((end or timezone.now()) - start).total_seconds() // 60)
    if minutes < 1:
        return "under a minute"
    hours, days = minutes // 60, minutes // 1440
    parts = [(days, "d"), (hours % 24, "h")] if days else [(hours, "h"), (minutes % 60, "min")]
    return " ".join(f"{count}\N{NO-BREAK SPACE}{unit}" for count, unit in parts if count)


def left(end: datetime) -> str:
    return lasted(timezone.now(), end)


def checkout(agent: Agent) -> str:
    return excerpt(" · ".join(filter(None, [agent.repo, agent.branch])), 60)


def milliseconds(value: float | None) -> str:
    if value is None:
        return "\N{EN DASH}"
    size, unit = next(((size, unit) for size, unit in (*_UNITS, (1, "s")) if value >= size * 1000), (0.001, "ms"))
    return f"{value / size / 1000:.{1 if value < size * 10_000 else 0}f} {unit}"


def excerpt(text: str | None, most: int = 110) -> str:
    if text is None:
        return format_html('<span class="t-faint">{}</span>', "erased")
    line = one_line(printable(text[: most + _LONGEST_EMOJI]))
    return format_html('<bdi class="t-excerpt">{}</bdi>', line[:most] + "…" * (len(line) > most))


def with_code(sentence: str) -> str:
    """Transit's own sentences put commands between backticks."""
    return mark_safe(re.sub("`([^`]+)`", r"<code>\1</code>", escape(printable(str(sentence)))))


def url_of(subject: Model) -> str:
    name = "guest" if isinstance(subject, Agent) and subject.is_guest else subject._meta.model_name
    return reverse(f"admin:mesh_{name}_change", args=[subject.pk])


def url_in_chat(message: Message) -> str:
    """Gives the address of a message in its chat, or for an aside in the chat where it was said."""
    if not message.chat_id:
        return ""
    return f"{reverse('admin:mesh_chat_change', args=[message.aside_in_id or message.chat_id])}?at={message.uid}"


def link(subject: Model | None) -> str:
    return format_html('<a class="t-link" href="{}">{}</a>', url_of(subject), subject) if subject else "\N{EN DASH}"
