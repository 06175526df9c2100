"""Agents in a multiplexer's panes, which are reached by typing where they have no adapter of their own."""

import asyncio
from collections import deque
from collections.abc import Callable

from mesh.daemon.agents import LocalAgent, Session
from mesh.daemon.post import Post
from mesh.daemon.processes import Ancestor
from mesh.daemon.registry import Arrival, Registry
from mesh.protocol import wire
from mesh.protocol.fallback import Fallback, NotInjected, Pane
from mesh.runtime.tasks import Tasks, every

_NATIVE_HARNESSES = {"claude", "codex", "omp", "opencode", "pi"}
_POLL_SECONDS = 2


class Panes:
    def __init__(self, fallback: Fallback | None, delivery_mode: str, registry: Registry, post: Post) -> None:
        self._fallback, self._delivery_mode, self._registry, self._post = fallback, delivery_mode, registry, post
        self._panes: dict[str, Pane] = {}
        self._sessions: dict[str, Session] = {}

    async def run(self) -> None:
        if self._fallback:
            await self._refresh()
            await every(_POLL_SECONDS, self._refresh)

    async def agent_in(self, pane_id: str, ancestors: list[Ancestor]) -> LocalAgent | None:
        """The pane's agent, unless the caller is a second harness started inside it."""
        if pane_id not in self._panes:
            await self._refresh()
        pane = self._panes.get(pane_id)
        session = self._sessions.get(pane.session_id) if pane else None
        if not session or not session.is_live:
            return None
        own_harnesses = 1 if session.harness in _NATIVE_HARNESSES else 0
        return session.agent if sum(ancestor.is_harness for ancestor in ancestors) <= own_harnesses else None

    def place(self, arrival: Arrival, ancestors: list[Ancestor]) -> Arrival:
        """A native session in a pane takes over from the fallback there. `ancestors` are those above its process."""
        pane_id = arrival.process.variable("HERDR_PANE_ID") if arrival.process and self._fallback else ""
        if not pane_id or any(self._registry.in_process(ancestor.process) for ancestor in ancestors):
            return arrival
        pane = self._panes.get(pane_id)
        if pane and pane.harness != arrival.harness:
            return arrival
        stand_in = self._sessions.pop(pane.session_id, None) if pane else None
        return arrival._replace(
            pane_id=pane_id, pane_name=pane.name if pane else "", replaces=arrival.replaces or stand_in
        )

    async def rename(self, agent: LocalAgent, name: str) -> None:
        pane = self._panes.get(agent.session.pane_id) if agent.session else None
        if self._fallback and pane and pane.session_id in self._sessions:
            await self._fallback.rename(pane, name)

    async def _refresh(self) -> None:
        if not self._fallback:
            return
        self._panes = {pane.pane_id: pane for pane in await self._fallback.panes()}
        if not self._panes and not self._sessions:
            return
        native = {a.session.pane_id for a in self._registry.present() if a.session and a.session.process}
        wanted = {pane.session_id: pane for pane in self._panes.values() if pane.pane_id not in native}
        for session_id in self._sessions.keys() - wanted.keys():
            self._registry.end(self._sessions.pop(session_id))
        for session_id, pane in wanted.items():
            if session := self._sessions.get(session_id):
                session.pane_id = pane.pane_id
                self._registry.report(session, pane.status, pane.title)
            else:
                self._sessions[session_id] = self._register(pane, self._fallback)

    def _register(self, pane: Pane, fallback: Fallback) -> Session:
        arrival = Arrival(
            pane.harness,
            pane.session_id,
            None,
            pane.cwd,
            pane.title,
            pane.status,
            pane_id=pane.pane_id,
            pane_name=pane.name,
        )
        session, _ = self._registry.register(arrival)
        if pane.harness not in _NATIVE_HARNESSES or self._delivery_mode == "prefer":
            self._registry.connect(session, _Typist(fallback, session, self._panes_by_id, self._post))
        return session

    def _panes_by_id(self, pane_id: str) -> Pane | None:
        return self._panes.get(pane_id)


class _Typist:
    """An adapter that types one envelope at a time into a pane."""

    def __init__(
        self, fallback: Fallback, session: Session, find_pane: Callable[[str], Pane | None], post: Post
    ) -> None:
        self.harness = fallback.name
        self._fallback, self._session, self._find_pane, self._post = fallback, session, find_pane, post
        self._waiting: deque[wire.Deliver] = deque()
        self._has_work = asyncio.Event()
        self._tasks = Tasks()
        self._tasks.start(self._run())

    def push(self, delivery: wire.Deliver) -> None:
        self._waiting.append(delivery)
        self._has_work.set()

    def hang_up(self) -> None:
        self._tasks.cancel()

    async def _run(self) -> None:
        while await self._has_work.wait():
            self._has_work.clear()
            while self._waiting:
                await self._type(self._waiting.popleft())

    async def _type(self, delivery: wire.Deliver) -> None:
        try:
            if not (pane := self._find_pane(self._session.pane_id)):
                raise NotInjected("not_ready")
            await self._fallback.inject(pane, delivery.envelope)
        except NotInjected as refusal:
            assert self._session.agent
            mailbox = self._post.mailbox(self._session.agent)
            mailbox.refuse(delivery.id, refusal.code, refusal.retryable)
            while refusal.retryable and self._waiting:
                mailbox.refuse(self._waiting.popleft().id, "hold", retryable=True)
        else:
            assert self._session.agent
            self._post.mailbox(self._session.agent).acknowledge(delivery.id)
