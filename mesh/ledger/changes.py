"""Wake-ups. One only says "look at the ledger", so a lost one delays something and loses nothing."""

import contextlib
import json
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from django.conf import settings
from django.db import transaction

from mesh.client.daemon_client import exchange
from mesh.ledger import broadcast
from mesh.models import Delivery

# Topics, with what their keys are.
ENTRIES = "entries"  # agents whose inbox grew
DELIVERIES = "deliveries"  # agents whose existing entries changed
HOSTS = "hosts"  # hosts that were revoked, or whose daemon needs a new briefing
AGENTS = "agents"  # agents whose status, name or credential changed
INTEGRATIONS = "integrations"
POSTS = "posts"  # settlements with a reply to post

_NUDGE_PATIENCE_SECONDS = 2


class Change(NamedTuple):
    topic: str
    keys: list[int]
    # The new entries themselves, by agent. They stay in this process, where they save the dispatcher a query.
    fresh: Mapping[int, list[Delivery]] = {}


def nudge_hub(change: Change) -> None:
    """Tells the running hub, if there is one, and waits until it has heard."""
    if settings.CHANNEL_LAYERS:
        broadcast.send_once({change.topic: change.keys}, _NUDGE_PATIENCE_SECONDS)
        return
    line = json.dumps({"t": "nudge", "topic": change.topic, "keys": change.keys}).encode() + b"\n"
    with contextlib.suppress(OSError):
        exchange(settings.TRANSIT_FOLDER.hub_socket, line, _NUDGE_PATIENCE_SECONDS)


_listener: Callable[[Change], object] = nudge_hub


def listen(listener: Callable[[Change], object]) -> None:
    """The hub hears its own changes directly, on whichever thread committed them."""
    global _listener
    _listener = listener


def announce(topic: str, keys: Iterable[int | None], fresh: Mapping[int, list[Delivery]] | None = None) -> None:
    change = Change(topic, [key for key in set(keys) if key is not None], fresh or {})
    if change.keys:
        transaction.on_commit(lambda: _listener(change), robust=True)
