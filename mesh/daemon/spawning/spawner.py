"""Starts, stops and shows agents.

A start is on disk before anything is made for it, and is pending until its caller's answer is. The next daemon settles
one that a crash left pending: the agent runs if its window does, and otherwise what was made for it is removed.
"""

import asyncio
import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from mesh.daemon.sessions.model import LocalAgent, Start
from mesh.daemon.sessions.names import Names
from mesh.daemon.sessions.processes import KnownHarnesses, Process
from mesh.daemon.sessions.registry import Registry
from mesh.daemon.spawning import worktrees
from mesh.daemon.spawning.calls import HostCalls
from mesh.daemon.spawning.commands import command_for, find_program
from mesh.daemon.spawning.ending import end_window, wait_until
from mesh.daemon.spawning.policy import Policy
from mesh.daemon.spawning.tmux import Tmux
from mesh.daemon.spool.database import Spool
from mesh.protocol import limits
from mesh.protocol.adapters.harnesses import HarnessSpec, load_entry_point
from mesh.protocol.addresses import parse_name
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.sockets.host_calls import AnyCall, ScreenCall, StartCall, StopCall
from mesh.protocol.spawning import parse_branch
from mesh.protocol.text import one_line, quoted
from mesh.runtime.tasks import settle
from mesh.runtime.tmux import TmuxError

Json = dict[str, Any]

_LAST_LINES = 12
_LAST_CHARACTERS = 1000
_LAST_OUTPUT_SECONDS = 0.2  # tmux may still be reading what a program wrote as it ended.
_LEAVE_SECONDS = 5  # The adapter in a shared server notices by then that its window has gone.


class Spawner:
    """Answers the hub's calls. It keeps what it knows of an agent in that agent's `start`."""

    def __init__(
        self,
        host: str,
        policy: Policy,
        tmux: Tmux,
        harnesses: KnownHarnesses,
        spool: Spool,
        names: Names,
        registry: Registry,
        calls: HostCalls,
    ) -> None:
        self._host = host
        self._policy = policy
        self._tmux = tmux
        self._specs = harnesses.startable()
        self._spool = spool
        self._names = names
        self._registry = registry
        self._calls = calls
        self._making = asyncio.Lock()  # Two starts may want one worktree.
        self._to_close: list[Start] = []  # The windows of these are closed once their programs have ended.
        self._inherited = [agent.start for agent in names.agents() if agent.start]

    async def run(self) -> NoReturn:
        inherited, self._inherited = self._inherited, []
        await self._recover(inherited)
        await self._calls.keep_taking(self._serve)

    async def close_ended_windows(self) -> None:
        for start in [start for start in self._to_close if not start.is_open]:
            self._to_close.remove(start)
            await self._tmux.close(start.id)

    def status(self) -> Json:
        """Says what `transit doctor` cannot see from its own shell."""
        if not self._policy.folders:
            return {"folders": []}
        found = [name for name, spec in self._specs.items() if find_program(spec)]
        return {"folders": self._policy.folders, "tmux": self._tmux.is_installed(), "harnesses": found}

    async def _serve(self, call: AnyCall) -> Json:
        self._registry.sweep()
        match call:
            case StartCall():
                return await self._start(call)
            case StopCall():
                return await self._stop(call)
            case ScreenCall():
                return await self._show(call)

    async def _start(self, call: StartCall) -> Json:
        self._policy.check_starter(call.caller)
        folder = await asyncio.to_thread(self._policy.allowed_folder, call.folder)
        call.name = parse_name(call.name)
        self._check_vacancy(call)
        spec = self._find_spec(call.harness)
        command = command_for(spec, call, self._names.holder(call.name))
        if not await asyncio.to_thread(Path(folder).is_dir):
            message = f"{self._host} has no folder {one_line(folder)}; correct it."
            raise TransitError("not_found", message, argument="folder")
        if not self._tmux.is_installed():
            message = f"The daemon of {self._host} finds no tmux on its PATH; install it there."
            raise TransitError("not_found", message, argument="host")

        start = Start(call.id, call.name, spec.name, call.caller_ids[0], folder)
        take_back = None
        try:
            async with self._making:
                if call.worktree:
                    await self._plan_worktree(start, parse_branch(call.worktree))
                self._check_vacancy(call)  # The name or the last place may have gone meanwhile.
                take_back = self._hold_name(start)
                await self._sync()
                if start.new_worktree:
                    await asyncio.to_thread(worktrees.make, start.new_worktree, folder)
                self._note_process(start, await self._tmux.open(start.id, command, start.folder, start.name))
            await self._await_session(start)
        except Exception:
            if take_back:
                await self._clear_away(start, may_hold_work=False)
                take_back()
            raise
        return self._confirm(start)

    def _check_vacancy(self, call: StartCall) -> None:
        self._policy.check_name(call.name, self._names.resolve(call.name), call.caller)
        self._policy.check_room(len(self._registry.starts.running()))

    def _find_spec(self, harness: str) -> HarnessSpec:
        if harness not in self._specs:
            raise invalid(f"{self._host} cannot start {quoted(harness)}; choose one of {', '.join(self._specs)}.")
        return self._specs[harness]

    async def _plan_worktree(self, start: Start, branch: str) -> None:
        worktree = await asyncio.to_thread(worktrees.plan, start.folder, branch)
        start.folder = await asyncio.to_thread(self._policy.allowed_folder, worktree.path)
        start.new_worktree = worktree if worktree.is_new else None

    def _hold_name(self, start: Start) -> Callable[[], None]:
        """Makes the agent live, and gives the function that takes that back."""
        known = self._names.holder(start.name)
        agent = known or self._names.create(start.name, "env", start.harness)
        before = (agent.harness, agent.session_id, agent.asked_name, agent.cwd)
        earlier_start = agent.start
        if agent.named_by == "auto":
            self._names.rename(agent, start.name, "env")
        session_id = agent.session_id if agent.harness == start.harness else ""
        self._names.play(agent, start.harness, session_id, agent.asked_name, start.folder)
        self._registry.set_start(agent, start)

        def take_back() -> None:
            if agent.start is not start or agent.session:
                return  # Somebody else has the name by now.
            self._names.play(agent, *before)
            self._registry.set_start(agent, earlier_start)
            if not known:
                self._registry.release(agent.id)

        return take_back

    async def _sync(self) -> None:
        synced = asyncio.get_running_loop().create_future()
        self._spool.write([], functools.partial(settle, synced))
        await synced

    def _note_process(self, start: Start, pid: int | None) -> None:
        start.process = Process.with_pid(pid) if pid else None
        start.is_open = start.is_open and bool(start.process)
        self._save(start)

    async def _await_session(self, start: Start) -> None:
        def has_ended() -> bool:
            return not (start.process and start.process.is_running())

        await wait_until(lambda: start.has_registered or has_ended(), limits.REGISTER_SECONDS)
        if has_ended() and not (start.has_registered or start.was_stopped):
            raise TransitError("conflict", f"{start.harness} ended at once; its last lines: {await self._tail(start)}")

    async def _tail(self, start: Start) -> str:
        await asyncio.sleep(_LAST_OUTPUT_SECONDS)
        try:
            screen = await self._tmux.screen(start.id, lines_above=_LAST_LINES)
        except TmuxError:
            screen = ""
        lines = [line.strip() for line in screen.splitlines() if line.strip()]
        return '"' + one_line(" | ".join(lines[-_LAST_LINES:]))[-_LAST_CHARACTERS:].replace('"', "'") + '"'

    def _confirm(self, start: Start) -> Json:
        start.is_pending = False
        self._to_close.append(start)
        agent = self._save(start)
        return {
            "address": f"{agent.name if agent else start.name}@{self._host}",
            "folder": start.folder,
            "status": agent.status if agent else "offline",
            "attention": (agent.attention or None) if agent else None,
        }

    async def _clear_away(self, start: Start, may_hold_work: bool) -> None:
        await self._tmux.close(start.id)
        async with self._making:
            others = [agent.start for agent in self._registry.starts.running() if agent.start is not start]
            if start.new_worktree and not any(other and other.folder == start.folder for other in others):
                with contextlib.suppress(TransitError):
                    await asyncio.to_thread(worktrees.remove, start.new_worktree, may_hold_work)

    def _save(self, start: Start) -> LocalAgent | None:
        agent = next((agent for agent in self._names.agents() if agent.start is start), None)
        if agent:
            self._registry.set_start(agent, start)
        return agent

    async def _recover(self, starts: list[Start]) -> None:
        for start in starts:
            if start.is_pending and not start.process:
                self._tmux.withdraw(start.id)
        windows = await self._tmux.windows() if starts else {}
        for start in starts:
            if not start.is_pending:
                self._to_close += [start] if start.is_open or start.id in windows else []
                continue
            if not start.process:
                self._note_process(start, windows.get(start.id))
            if start.has_registered or (start.process and start.process.is_running()):
                self._calls.answer(start.id, self._confirm(start))
            else:
                await self._clear_away(start, may_hold_work=True)
                start.is_open = start.is_pending = False
                self._save(start)
                self._calls.answer(start.id, TransitError("conflict", "The daemon stopped meanwhile; call again."))

    async def _stop(self, call: StopCall) -> Json:
        agent, start = self._find_started(call.agent_id)
        self._policy.check_stopper(start, call)
        async with self._making:  # Its window may be about to open.
            start.was_stopped = True
        session = agent.session if start.is_open else None
        process = session.process if session else None  # The session may end with its window, while its turn goes on.
        await end_window(self._tmux, start)
        self._registry.sweep()
        spec = self._specs.get(start.harness)
        if session and process and process.is_running() and spec and spec.start and spec.start.interrupt:
            await asyncio.to_thread(load_entry_point(spec.start.interrupt), session.id, process.environment())
            await wait_until(lambda: not session.is_live, _LEAVE_SECONDS)
        if session:
            self._registry.end(session)
        start.is_open = False
        self._save(start)
        return {"address": f"{agent.name}@{self._host}"}

    async def _show(self, call: ScreenCall) -> Json:
        self._policy.check_viewer(call)
        agent, start = self._find_started(call.agent_id)
        address = f"{agent.name}@{self._host}"
        if not (start.is_open and start.process):
            raise TransitError("not_found", f"{address} has no open window; start it with `transit spawn`.")
        return {"address": address, "text": await self._tmux.screen(start.id)}

    def _find_started(self, agent_id: str) -> tuple[LocalAgent, Start]:
        agent = self._names.successor(agent_id)
        if not (agent and agent.start):
            raise TransitError("forbidden", "Transit did not start that agent; ask whoever is at its window.")
        return agent, agent.start
