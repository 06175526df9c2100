"""Who is calling: what the caller's ancestry proves, never what a model says."""

import asyncio
import time

from mesh.daemon.panes.watcher import PaneWatcher
from mesh.daemon.sending.guards import SendGuards
from mesh.daemon.sessions.model import LocalAgent, Session
from mesh.daemon.sessions.processes import Ancestor, KnownHarnesses, may_be_a_person
from mesh.daemon.sessions.registry import Registry
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import local
from mesh.protocol.tools import TOOLS

_ANNOUNCEMENT_WAIT_SECONDS = 1.0
_ANNOUNCEMENT_LIFE_SECONDS = 600  # an approval prompt can stand between the announcement and the call
_ANNOUNCEMENTS_KEPT = 64


class CallerIdentifier:
    """Finds the agent behind a tool call, from the ancestry of the calling process."""

    def __init__(
        self, registry: Registry, panes: PaneWatcher, send_guards: SendGuards, harnesses: KnownHarnesses
    ) -> None:
        self._harnesses = harnesses
        self._registry = registry
        self._panes = panes
        self._guards = send_guards

    async def identify(self, ancestors: list[Ancestor], call: local.Call) -> LocalAgent | None:
        """Gives the calling agent, or None for the operator."""
        hints = call.caller
        if hints.as_operator:
            self._require_operator_host()
            return None
        if sessions := self._nearest_sessions(ancestors):
            return (await _choose(sessions, call)).agent
        if hints.pane_id and (agent := await self._panes.agent_in(hints.pane_id, ancestors)):
            return agent
        if hints.terminal and may_be_a_person(ancestors, hints.name) and self._guards.briefing.operator:
            return None
        if hints.name.strip():
            return self._registry.pull_as(hints.name, hints.cwd)
        raise TransitError(
            "no_identity",
            "This process belongs to no session that Transit knows; "
            "run `transit install` and restart the harness, or set TRANSIT_AGENT_NAME.",
        )

    def _nearest_sessions(self, ancestors: list[Ancestor]) -> list[Session]:
        """Finds the sessions of the nearest process that has any. A harness does not speak as one that started it."""
        is_in_a_harness = False
        for ancestor in ancestors:
            if sessions := self._registry.in_process(ancestor.process):
                # A harness for which Transit has no adapter may be run by somebody else's, which registers for it.
                is_a_harness = self._harnesses.has_adapter(sessions[0].harness) or sessions[0].line
                is_outer_harness = is_in_a_harness and is_a_harness
                return [] if is_outer_harness else sessions
            if ancestor.has_adapter:
                break
            is_in_a_harness |= ancestor.is_harness
        return []

    def _require_operator_host(self) -> None:
        if not self._guards.briefing.operator:
            raise TransitError(
                "forbidden",
                "Only the hub's machine and hosts added with `transit host add NAME --operator` may act as the "
                "operator; do this there.",
            )


def announce(session: Session, tool: str, arguments: dict[str, object]) -> None:
    session.announced_calls = [*session.announced_calls[-_ANNOUNCEMENTS_KEPT:], (time.monotonic(), tool, arguments)]


async def _choose(sessions: list[Session], call: local.Call) -> Session:
    """Picks the calling session of a process. Where there are several, the harness or its plugin says which."""
    if call.caller.session_id:
        chosen = [session for session in sessions if session.id == call.caller.session_id]
    else:
        deadline = time.monotonic() + _ANNOUNCEMENT_WAIT_SECONDS
        while not (chosen := _take_announcement(sessions, call)) and len(sessions) > 1 and time.monotonic() < deadline:
            await asyncio.sleep(0.01)  # The announcement comes on another socket, and may be a moment behind.
        chosen = chosen or sessions
    if len(chosen) != 1:
        raise TransitError("no_identity", "Transit cannot tell which session of this process calls; call again.")
    return chosen[0]


def _take_announcement(sessions: list[Session], call: local.Call) -> list[Session]:
    """Finds the sessions that announced this call. Two that announce the same one at once cannot be told apart."""
    oldest = time.monotonic() - _ANNOUNCEMENT_LIFE_SECONDS
    announcers = []
    for session in sessions:
        for index, (at, tool, arguments) in enumerate(session.announced_calls):
            if at > oldest and tool == call.method and _as_announced(call, arguments):
                del session.announced_calls[index]
                announcers.append(session)
                break
    return announcers


def _as_announced(call: local.Call, announced: dict[str, object]) -> bool:
    params = call.params
    if tool := TOOLS.get(call.method):  # A stand-in has left out some of what says nothing.
        params, announced = tool.for_older_peer(params), tool.for_older_peer(announced)
    # `transit mcp` mints a message_id where the model gave none.
    return params == announced | ({"message_id": params["message_id"]} if "message_id" in params else {})
