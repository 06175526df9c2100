"""The loop guard's memory: one row for each pair of agents and each room."""

from collections.abc import Iterable
from datetime import datetime

from django.conf import settings
from django.utils import timezone

from mesh.ledger.agents.callers import Caller, find_callers
from mesh.ledger.db import fast_sql, row_cache
from mesh.ledger.db.transactions import atomic
from mesh.models import Agent, Chat, Room
from mesh.protocol.errors import TransitError
from mesh.protocol.guards import Streak


def chat_key(sender: Agent, target: Agent | Room) -> str:
    if isinstance(target, Room):
        return f"room-{target.pk}"
    return f"pair-{min(sender.id, target.id)}-{max(sender.id, target.id)}"


class LoopGuard:
    """The chats that a batch of sends touches."""

    def __init__(self, keys: Iterable[str], now: datetime) -> None:
        self._now = now
        self._stored = {chat.key: chat for chat in row_cache.fetch(Chat, "key", set(keys))}
        self._changed: dict[str, Chat] = {}
        self._new: dict[str, Chat] = {}

    def check_loop(self, sender: Agent, target: Agent | Room, body: str) -> None:
        with_a_human = sender.is_operator or (isinstance(target, Agent) and target.is_operator)
        if not with_a_human and (chat := self._find(chat_key(sender, target))):
            try:
                _streak(chat).check(str(sender.id), body, self._now.timestamp(), settings.TRANSIT["loop_limit"])
            except TransitError:
                chat.loop_stopped_at, self._changed[chat.key] = self._now, chat
                raise

    def record(self, sender: Agent, target: Agent | Room, body: str) -> Chat:
        key = chat_key(sender, target)
        if not (chat := self._find(key)):
            parties = {"room": target} if isinstance(target, Room) else {"first": sender, "second": target}
            chat = self._new[key] = Chat(key=key, **parties)
        streak = _streak(chat).after(str(sender.id), body, self._now.timestamp())
        chat.streak, chat.last_sender, chat.other_sender, _ = streak
        chat.last_at, self._changed[key] = self._now, chat
        return chat

    def save(self) -> None:
        row_cache.insert(list(self._new.values()))
        changed = [chat for key, chat in self._changed.items() if key in self._stored]
        fast_sql.update(changed, "streak", "last_sender", "other_sender", "last_at", "loop_stopped_at")

    def _find(self, key: str) -> Chat | None:
        return self._stored.get(key) or self._new.get(key)


@atomic
def note_stopped_loop(sender: Caller, recipient: Caller) -> None:
    """A daemon has stopped a loop between two of its own agents."""
    agents = find_callers([sender, recipient])
    if sender in agents and recipient in agents:
        Chat.objects.filter(key=chat_key(agents[sender], agents[recipient])).update(loop_stopped_at=timezone.now())


def _streak(chat: Chat) -> Streak:
    return Streak(chat.streak, chat.last_sender, chat.other_sender, chat.last_at.timestamp())
