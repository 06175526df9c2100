"""Stops two agents from answering each other for ever. Its count is in a `Chat` row for each pair and each room."""

from collections.abc import Iterable
from datetime import datetime

from django.conf import settings
from django.utils import timezone

from mesh.ledger.agents.callers import Caller, find_callers
from mesh.ledger.agents.visibility import Right, may
from mesh.ledger.db import fast_sql, row_cache
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery.chat_keys import chat_pk
from mesh.models import Agent, Chat, Room
from mesh.protocol.errors import TransitError
from mesh.protocol.guards import Streak


class LoopGuard:
    """Checks and counts the sends of one batch, in the chats that it touches."""

    def __init__(self, routes: Iterable[tuple[Agent, Agent | Room]], now: datetime) -> None:
        self._now = now
        pks = {chat_pk(sender, target) for sender, target in routes}
        self._stored = {chat.key: chat for chat in row_cache.fetch(Chat, "key", pks)}
        self._changed: dict[str, Chat] = {}
        self._new: dict[str, Chat] = {}

    def check(self, sender: Agent, target: Agent | Room, body: str) -> None:
        """Raises if this send would prolong a loop."""
        if may(sender, Right.SKIP_LOOP_GUARD) or (isinstance(target, Agent) and may(target, Right.SKIP_LOOP_GUARD)):
            return
        if chat := self._find(chat_pk(sender, target)):
            try:
                _streak(chat).check(str(sender.id), body, self._now.timestamp(), settings.TRANSIT["loop_limit"])
            except TransitError:
                chat.loop_stopped_at = self._now
                self._changed[chat.key] = chat
                raise

    def record(self, sender: Agent, target: Agent | Room, body: str) -> Chat:
        """Counts a send, and gives its chat."""
        pk = chat_pk(sender, target)
        if not (chat := self._find(pk)):
            parties = {"room": target} if isinstance(target, Room) else {"first": sender, "second": target}
            chat = self._new[pk] = Chat(key=pk, **parties)
        streak = _streak(chat).after(str(sender.id), body, self._now.timestamp())
        chat.streak, chat.last_sender, chat.other_sender, _ = streak
        chat.last_at = self._now
        self._changed[pk] = chat
        return chat

    def save(self) -> None:
        row_cache.insert(list(self._new.values()))
        changed = [chat for pk, chat in self._changed.items() if pk in self._stored]
        fast_sql.update(changed, "streak", "last_sender", "other_sender", "last_at", "loop_stopped_at")

    def _find(self, pk: str) -> Chat | None:
        return self._stored.get(pk) or self._new.get(pk)


@atomic
def note_stopped_loop(sender: Caller, recipient: Caller) -> None:
    """Records that a daemon has stopped a loop between two of its own agents."""
    agents = find_callers([sender, recipient])
    if sender in agents and recipient in agents:
        Chat.objects.filter(pk=chat_pk(agents[sender], agents[recipient])).update(loop_stopped_at=timezone.now())


def _streak(chat: Chat) -> Streak:
    return Streak(chat.streak, chat.last_sender, chat.other_sender, chat.last_at.timestamp())
