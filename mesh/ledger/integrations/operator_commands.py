"""Tells commands from whatever else is said in the operator's chat, and records each once.

A connector vouches for who spoke and where (`Event.from_operator`). Only that person's own words can command.
`mesh.ledger.operator.chat` obeys what is recorded here.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from django.db.models import QuerySet
from django.utils import timezone

from mesh.ledger.db import wakeups
from mesh.ledger.integrations import outbound
from mesh.models import Integration, OperatorCommand, OutboundPost
from mesh.protocol.adapters.connectors import AGENTS_POSTS, Event, PostKind
from mesh.protocol.adapters.content import ANSWERED, Quote
from mesh.protocol.text import label

WHO = "!who"

_ADDRESSED = re.compile(r"(?P<address>@\w\S*?|#[a-z]\S*?)[:,]?(?:\s+(?P<text>.*))?", re.IGNORECASE | re.DOTALL)
_OWN_POSTS = [kind for kind in PostKind if kind not in AGENTS_POSTS]
_COMPARED_POSTS = 100


class Addressed(NamedTuple):
    address: str  # as it was typed
    text: str


def read_address(event: Event) -> Addressed | None:
    found = _ADDRESSED.fullmatch(event.own_words)
    return Addressed(label(found["address"]), found["text"] or "") if found else None


def asks_who(event: Event) -> bool:
    return event.own_words.lower() == WHO


def known_keys(integration: Integration, events: Sequence[Event]) -> set[str]:
    keys = [event.key for event in events if event.from_operator]
    return set(integration.commands.filter(key__in=keys).values_list("key", flat=True)) if keys else set()


def accept(integration: Integration, event: Event) -> bool:
    """Records a new event if it is a command, and says whether it is. It is obeyed once it is released."""
    if not event.from_operator or not integration.operator_since:
        return False
    if event.missed_at and event.missed_at < integration.operator_since.timestamp():
        return False  # The chat was an ordinary one when this was said.
    addressed = read_address(event)
    address = addressed.address if addressed else _address_of_album(integration, event)
    if not (address or asks_who(event) or answered_post(integration, event) or may_answer_a_post(integration, event)):
        return False
    integration.commands.create(key=event.key, address=address, album=event.album)
    return True


def release(integration: Integration, event: Event) -> bool:
    """Has the event obeyed if it is a command, now that it has its files. Says whether it is one."""
    command = integration.commands.filter(key=event.key)
    if not event.from_operator or not command.update(event=msgspec.to_builtins(event)):
        return False
    Integration.objects.filter(pk=integration.pk).update(last_event_at=timezone.now())
    wakeups.announce(wakeups.COMMANDS, [integration.pk])
    return True


def waiting(integration: Integration) -> QuerySet[OperatorCommand]:
    return integration.commands.filter(event__isnull=False).order_by("pk")


def answered_post(integration: Integration, event: Event) -> OutboundPost | None:
    """Gives the post of Transit's own to which the event replies."""
    if not event.answered_post:
        return None
    if post := outbound.find_posted(integration, event.chat, event.answered_post):
        return None if post.is_from_an_agent else post
    # Telegram never tells the id of an uncertain post, but a reply to it repeats its text.
    quoted = [_words_of(part.text) for part in event.parts if isinstance(part, Quote) and part.how == ANSWERED]
    unidentified = _unidentified(integration).order_by("-pk")[:_COMPARED_POSTS] if quoted else []
    return next((post for post in unidentified if _words_of(post.text or "") == quoted[0]), None)


def may_answer_a_post(integration: Integration, event: Event) -> bool:
    """Says whether the event replies to something while a post's id has yet to be learnt, as after a crash."""
    if not event.answered_post or outbound.find_posted(integration, event.chat, event.answered_post):
        return False
    return _unidentified(integration).filter(due_at__isnull=False).exists()


def _unidentified(integration: Integration) -> QuerySet[OutboundPost]:
    tried = integration.posts.filter(service_id="", kind__in=_OWN_POSTS, started_at__isnull=False)
    return tried.exclude(outcome=OutboundPost.Outcome.FAILED)


def _words_of(text: str) -> list[str]:
    """A service trims white space, and a connector disarms mentions with what is not seen."""
    return re.findall(r"\w+", text)


def _address_of_album(integration: Integration, event: Event) -> str:
    """Only the first picture of an album has its caption, and the others go where that one does."""
    if not event.album or event.own_words:
        return ""
    return integration.commands.filter(album=event.album).values_list("address", flat=True).first() or ""
