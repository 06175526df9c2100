"""Decides when an agent is due the tmux line: mail that wakes is unread, and no line is outstanding."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mesh.daemon.sessions.model import LocalAgent
from mesh.daemon.sessions.names import Names
from mesh.daemon.spool.database import Spool
from mesh.protocol import limits
from mesh.protocol.errors import TransitError

_REMEMBERED = limits.PAGE_ENTRIES_MAX + limits.WATCHED_ENTRIES
_POLL_SECONDS = 2

AskHub = Callable[[LocalAgent, str, dict[str, Any], float], Awaitable[dict[str, Any]]]


@dataclass(eq=False)
class Unread:
    """What one session has been told of its inbox. Entries are named by their ids, or at a 0.1.0 hub by their seqs."""

    reader: str  # names the session's process, or without one the session
    read: list[str] = field(default_factory=list)  # the latest, oldest first
    is_outstanding: bool = False
    waiting: list[str] = field(default_factory=list)  # the newest open entries that wake
    is_current: bool = False  # `waiting` is what the hub says now. Without the hub, the inbox cannot be read.
    reads_done: int = 0
    reads_under_way: int = 0

    @property
    def has_news(self) -> bool:
        return self.is_current and not set(self.waiting) <= set(self.read)

    @property
    def is_line_due(self) -> bool:
        return self.has_news and not self.is_outstanding and not self.reads_under_way

    def hear(self, waiting: list[str], has_hooks: bool) -> None:
        if has_hooks and self.waiting and set(self.waiting).isdisjoint(waiting):
            self.is_outstanding = False  # A hook has shown the session all that the line was for.
        if len(waiting) < limits.WATCHED_ENTRIES:
            # An entry that has closed is news again if the operator requeues it.
            closed = set(self.waiting) - set(waiting)
            self.read = [each for each in self.read if each not in closed]
        self.waiting = waiting
        self.is_current = True

    def note_read(self, entries: list[str]) -> None:
        self.read = ([each for each in self.read if each not in entries] + entries)[-_REMEMBERED:]


class UnreadMail:
    """Keeps each agent's `Unread` current, and on disk, so that a restart of the daemon costs no turn."""

    def __init__(self, spool: Spool, names: Names, ask_hub: AskHub, hub_watches: Callable[[], bool]) -> None:
        self._spool = spool
        self._names = names
        self._ask_hub = ask_hub
        self._hub_watches = hub_watches
        self._by_agent_id = {id: Unread(*saved) for id, saved in json.loads(spool.fact("unread") or "{}").items()}

    def of(self, agent: LocalAgent) -> Unread:
        """A new session starts afresh, so it is woken for whatever the last one left open."""
        reader = str(agent.process or agent.session_id)
        unread = self._by_agent_id.get(agent.id)
        if not unread or unread.reader != reader:
            unread = self._by_agent_id[agent.id] = Unread(reader)
        return unread

    async def watch(self, agent: LocalAgent, on_change: Callable[[], object]) -> None:
        """Follows the agent's inbox until it is cancelled."""
        unread = self.of(agent)
        unread.is_current = False
        while True:
            try:
                waiting = await self._waiting(agent, unread.waiting if unread.is_current else None)
            except TransitError:
                unread.is_current = False
            else:
                unread.hear(waiting, has_hooks=bool(agent.session and agent.session.pulls))
                on_change()
            if not unread.is_current or not self._hub_watches():
                await asyncio.sleep(_POLL_SECONDS)

    def note_line(self, unread: Unread) -> None:
        unread.is_outstanding = True
        self._save()

    @contextlib.contextmanager
    def reading(self, agent: LocalAgent | None, is_whole: bool) -> Iterator[list[dict[str, Any]]]:
        """Surrounds a call that returns entries, which the caller adds to the list.

        A read of the whole inbox also counts for what waited behind its page. Otherwise a model that reads one page
        and closes nothing would be woken for ever.
        """
        entries: list[dict[str, Any]] = []
        if not (agent and agent.session and agent.session.line):
            yield entries
            return
        unread = self.of(agent)
        waited = unread.waiting if is_whole else []
        unread.reads_under_way += 1
        try:
            yield entries
        finally:
            unread.reads_under_way -= 1
        key = "id" if self._hub_watches() else "seq"
        unread.note_read([*(str(entry[key]) for entry in entries), *waited])
        if is_whole:
            unread.is_outstanding = False
            unread.reads_done += 1
        self._save()

    async def _waiting(self, agent: LocalAgent, known: list[str] | None) -> list[str]:
        if self._hub_watches():
            return (await self._ask_hub(agent, "watch_inbox", {"known": known}, limits.WATCH_SECONDS))["ids"]
        inbox = await self._ask_hub(agent, "check_inbox", {}, 0)
        return [str(inbox["latest_seq"])] if inbox["open"] else []

    def _save(self) -> None:
        live = {agent.id for agent in self._names.agents() if agent.session}
        self._by_agent_id = {id: unread for id, unread in self._by_agent_id.items() if id in live}
        saved = {id: (each.reader, each.read, each.is_outstanding) for id, each in self._by_agent_id.items()}
        self._spool.set_fact("unread", json.dumps(saved))
