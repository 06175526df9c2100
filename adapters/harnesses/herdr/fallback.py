"""Reaches an agent by typing into its Herdr pane."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from adapters.harnesses.herdr.api import NO_ANSWER, NOT_RUNNING, HerdrError, call
from adapters.harnesses.prompts import draft_on, is_the_line
from mesh.protocol.adapters.fallback import Location, NoAnswer, NotInjected, Pane
from mesh.protocol.errors import TransitError
from mesh.protocol.presence import BLOCKED
from mesh.protocol.sockets.agent import HARNESS_LENGTH
from mesh.protocol.text import label, one_line, without_controls

# Herdr gives the agent five seconds to react, and only then can it say that the prompt has stalled.
_REACTION_SECONDS = 6
_MOST_LINES = 1000
_LONG_READ_SECONDS = 20  # Herdr scrolls a full-screen agent back for up to 15 s, and takes up to 5 s to return.
_GUARDS_DIALOGS_FROM = (0, 8, 2)
_ALREADY_TYPED = {"agent_prompt_stalled", "timeout", "agent_not_running", NO_ANSWER}
_NOT_NOW = {NOT_RUNNING, "server_unavailable", "agent_not_found"}
_ONLY_AN_ENVELOPE = re.compile(r"<transit from=.*</transit>|\[paste[^\]]*\]", re.IGNORECASE)  # or its folded form


class _Agent(msgspec.Struct):
    terminal_id: str
    pane_id: str
    agent_status: str
    agent: str | None = None
    name: str | None = None
    title: str | None = None
    terminal_title_stripped: str | None = None
    cwd: str | None = None
    foreground_cwd: str | None = None
    launch_pending: bool = False

    @property
    def harness(self) -> str:
        kind = re.sub(r"[^a-z0-9]+", "-", (self.agent or "").lower()).lstrip("0123456789-")
        return kind[:HARNESS_LENGTH].rstrip("-") or "agent"

    @property
    def session_id(self) -> str:
        return label(f"herdr:{self.terminal_id}:{self.harness}")

    @property
    def hold(self) -> str | None:
        if self.launch_pending:
            return "agent_not_ready"
        return {"working": "agent_busy", "blocked": "agent_blocked"}.get(self.agent_status)

    def as_pane(self) -> Pane:
        return Pane(
            pane_id=self.pane_id,
            session_id=self.session_id,
            harness=self.harness,
            status="busy" if self.hold else "idle",
            name=(self.name or "").replace("_", "-"),
            cwd=label(self.foreground_cwd or self.cwd or ""),
            title=label(self.title or self.terminal_title_stripped or ""),
            attention=BLOCKED if self.agent_status == "blocked" else "",
        )


class Herdr:
    name = "herdr"

    def __init__(self, socket: Path) -> None:
        self._socket = socket
        self._frozen: dict[str, str] = {}  # the screens that typing did not change, by session

    async def panes(self) -> Sequence[Pane]:
        return [agent.as_pane() for agent in await self._agents()]

    async def check_version(self) -> str | None:
        try:
            version = str((await call(self._socket, "ping", {})).get("version"))
        except HerdrError:
            return None
        numbers = re.match(r"(\d+)\.(\d+)\.(\d+)", version)
        if not numbers or tuple(map(int, numbers.groups())) >= _GUARDS_DIALOGS_FROM:
            return None
        return (
            f"Herdr {numbers[0]} types into a dialog that has just opened, where a message can approve a command; "
            f"update it to {'.'.join(map(str, _GUARDS_DIALOGS_FROM))} or later."
        )

    async def locate(self, pane_id: str) -> Location:
        try:
            found = (await call(self._socket, "pane.process_info", {"pane_id": pane_id}))["process_info"]
            return Location(found["pane_id"], found.get("shell_pid"))
        except (HerdrError, LookupError):
            return Location(pane_id)

    async def check_ready(self, pane: Pane) -> Pane:
        agent = await self._agent_of(pane)
        if agent.hold:
            raise NotInjected(agent.hold)
        screen = await self._screen(agent.pane_id)
        if self._frozen.get(pane.session_id) == screen:
            raise NotInjected("not_ready")
        self._frozen.pop(pane.session_id, None)
        if draft_on(screen, agent.harness):
            raise NotInjected("draft_busy")
        return agent.as_pane()

    async def inject(self, pane: Pane, envelope: str) -> None:
        # Without `wait`, Herdr answers before it has pressed Enter, and the next envelope would join this one.
        wait = {"until": ["working", "blocked", "idle", "done"], "timeout_ms": _REACTION_SECONDS * 1000}
        prompt = {"target": pane.pane_id, "text": without_controls(envelope), "wait": wait}
        before = await self._screen(pane.pane_id)
        try:
            await call(self._socket, "agent.prompt", prompt, waits=_REACTION_SECONDS)
        except HerdrError as error:
            if error.code not in _ALREADY_TYPED:
                raise NotInjected("not_ready" if error.code in _NOT_NOW else error.code) from None
            # The text is with the agent, unless that has ended. Then the message waits for the next one.
            if await self._has_ended(pane):
                raise NotInjected("not_ready") from None
            if await self._still_shows(pane, before):  # It may be suspended, and be killed before it reads the text.
                self._frozen[pane.session_id] = before
                raise NotInjected("not_ready", was_typed=True) from None
            await self._submit_if_stuck(pane)

    async def shows(self, pane: Pane, word: str) -> bool:
        output = await self._read(pane.pane_id, _LONG_READ_SECONDS, source="recent_unwrapped", lines=_MOST_LINES)
        return word in "".join(output.split())  # the harness may have wrapped it

    async def rename(self, pane: Pane, name: str) -> None:
        try:
            await call(self._socket, "agent.rename", {"target": pane.pane_id, "name": name})
        except HerdrError as error:
            if error.code == "agent_name_taken":
                raise TransitError("name_taken", f"Another agent in Herdr is named {name}; choose another.") from None
            problem = one_line(label(str(error)))
            raise TransitError("conflict", f"Herdr did not rename the pane ({problem}); try again.") from None

    async def _submit_if_stuck(self, pane: Pane) -> None:
        """A harness that is slow to read a paste takes Herdr's Enter for part of it."""
        with suppress(NotInjected, HerdrError):
            agent = await self._agent_of(pane)
            if not agent.hold and _is_only_ours(await self._draft(agent)):
                await call(self._socket, "agent.send_keys", {"target": agent.pane_id, "keys": ["enter"]})

    async def _draft(self, agent: _Agent) -> str:
        return draft_on(await self._screen(agent.pane_id), agent.harness)

    async def _still_shows(self, pane: Pane, screen: str) -> bool:
        with suppress(NotInjected):
            return await self._screen(pane.pane_id) == screen
        return False

    async def _screen(self, pane_id: str) -> str:
        return await self._read(pane_id, source="visible", format="ansi", strip_ansi=False)

    async def _read(self, pane_id: str, waits: float = 0, **how: object) -> str:
        try:
            return (await call(self._socket, "pane.read", {"pane_id": pane_id, **how}, waits))["read"]["text"]
        except (HerdrError, LookupError):
            raise NotInjected("not_ready") from None

    async def _agents(self) -> list[_Agent]:
        if not self._socket.exists():
            return []
        try:
            return msgspec.convert((await call(self._socket, "agent.list", {})).get("agents"), list[_Agent])
        except (HerdrError, msgspec.ValidationError) as error:
            if isinstance(error, HerdrError) and error.code == NOT_RUNNING:
                return []
            raise NoAnswer(f"Herdr at {self._socket} does not list its agents ({one_line(str(error))})") from None

    async def _agent_of(self, pane: Pane) -> _Agent:
        """As it is now: the pane may have moved, and its id may be another agent's."""
        try:
            return {agent.session_id: agent for agent in await self._agents()}[pane.session_id]
        except (NoAnswer, KeyError):
            raise NotInjected("not_ready") from None

    async def _has_ended(self, pane: Pane) -> bool:
        try:
            return all(agent.session_id != pane.session_id for agent in await self._agents())
        except NoAnswer:
            return False


def _is_only_ours(draft: str) -> bool:
    return bool(_ONLY_AN_ENVELOPE.fullmatch(draft)) or is_the_line(draft)
