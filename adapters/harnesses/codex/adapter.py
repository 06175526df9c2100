"""Decides which of a Codex process's threads are agents, and under which names.

Codex starts an adapter for each folder with a loaded thread, and at times more, as for a fork.
"""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from adapters.harnesses.codex.origin import Origin, from_server
from adapters.harnesses.codex.process import CodexProcess, Window
from adapters.harnesses.codex.rollout import created_at
from adapters.harnesses.codex.thread import Thread
from adapters.harnesses.relaying.link import Link, wait
from adapters.harnesses.relaying.tool_server import ToolServer
from adapters.harnesses.relaying.workspace import Workspace
from mesh.client.folder import DataFolder

_SURVEY_SECONDS = 0.4
_SUBAGENT_SECONDS = 1.5  # a subagent has its rollout by then
_STRAY_SECONDS = 3.0  # a thread that no adapter of its own folder has claimed by then is anybody's


class CodexAdapter:
    """Follows the threads that one Codex process has loaded, and relays messages to those that a window shows."""

    def __init__(self, folder: DataFolder, codex: CodexProcess) -> None:
        self._folder = folder
        self._codex = codex
        self._cwd = Path.cwd()
        self._workspace = Workspace(folder, "codex", codex.pid)
        self._tools = ToolServer(folder, codex.pid)
        self._threads: dict[str, Thread] = {}
        self._leaving: list[Link] = []
        self._lead: BinaryIO | None = None

    def run(self, done: Callable[[], object]) -> None:
        self._workspace.sweep()
        next_survey = 0.0
        try:
            while not done():
                if time.monotonic() >= next_survey:
                    if (loaded := self._codex.loaded_threads()) is None:
                        return
                    self.survey(loaded)
                    next_survey = time.monotonic() + _SURVEY_SECONDS
                self.step()
                wait(self._links(), eager=False)
        finally:
            self.survey({})
            self.step()

    def survey(self, loaded: dict[str, Path]) -> None:
        for id in self._threads.keys() - loaded.keys():
            self._leave(thread := self._threads.pop(id))
            if thread.claim:
                thread.claim.close()
        if self._lead and not loaded:
            self._lead.close()
            self._lead = None
        for id in sorted(loaded.keys() - self._threads.keys()):
            self._threads[id] = Thread(self._codex, loaded[id], id, self._folder.agent_socket, self._may_push)
        for thread in self._threads.values():
            if thread.claim:
                self._review(thread)
            else:
                self._consider(thread)

    def step(self) -> None:
        # First, so that a name is free before another thread asks for it.
        for link in list(self._leaving):
            link.exchange()
            if link.registered:
                link.unregister()
                self._leaving.remove(link)
        for thread in self._threads.values():
            if thread.claim:
                thread.step()
            elif (starter := self._starter_of(thread)).claim:
                thread.rollout.catch_up()
                starter.report_edits_of(thread)

    def _starter_of(self, thread: Thread) -> Thread:
        """Gives the thread that the user started: a subagent's is its parent's."""
        parent = self._threads.get(thread.origin.parent_id) if thread.origin else None
        return self._starter_of(parent) if parent else thread

    def _links(self) -> list[Link]:
        return [*self._leaving, *(thread.link for thread in self._threads.values() if thread.link)]

    def _may_push(self) -> bool:
        """Not while a thread is yet to be placed: after `/new`, the message would go to one that nobody sees."""
        now = time.time()
        placed = {id for id, thread in self._threads.items() if thread.origin or now - thread.noticed > _STRAY_SECONDS}
        return placed.issuperset(self._codex.loaded_threads() or ()) and self._tools.is_up()

    def _consider(self, thread: Thread) -> None:
        thread.origin = thread.origin or self._origin_of(thread)
        if not thread.origin or thread.origin.is_subagent:
            return
        is_mine = Path(thread.cwd).resolve() == self._cwd and self._leads_its_folder()
        if is_mine or time.time() - thread.noticed > _STRAY_SECONDS:
            thread.claim = self._workspace.try_claim(thread.id)
            if thread.claim:
                self._welcome(thread)

    def _leads_its_folder(self) -> bool:
        """Only the folder's first adapter knows which thread a window showed before, and so what a new one ends."""
        self._lead = self._lead or self._workspace.try_claim(hashlib.sha256(bytes(self._cwd)).hexdigest())
        return bool(self._lead)

    def _origin_of(self, thread: Thread) -> Origin | None:
        thread.rollout.catch_up()
        if thread.rollout.origin:
            return thread.rollout.origin
        waited = time.time() - thread.noticed
        if self._codex.is_server:
            return from_server(thread.home, thread.id) if waited < _STRAY_SECONDS else None
        return Origin(str(self._cwd)) if len(self._threads) == 1 or waited > _SUBAGENT_SECONDS else None

    def _welcome(self, thread: Thread) -> None:
        """Codex does not say which window a thread is in, so it counts only where there is no other possibility."""
        windows = self._codex.windows_in(thread.cwd, thread.home)
        if free := self._free(windows):
            thread.join(free[0] if len(free) == 1 else None)
            return
        earlier = next((other for other in self._threads.values() if [other.window] == windows), None)
        # A window cannot leave a running turn, but mail may have started one in the thread that it had just left.
        if not earlier or (earlier.rollout.busy and not earlier.rollout.last_turn_was_mail):
            thread.join(None)
        elif created_at(thread.id) > earlier.noticed and not (thread.origin and thread.origin.is_fork):
            thread.join(earlier.window, replaces=earlier.id)
            if link := earlier.rest():
                link.close()
        elif any(window.resumes for window in self._free(self._codex.windows_in(None, thread.home))):
            thread.join(None)  # a window in another folder may have resumed it
        else:
            thread.join(earlier.window)
            self._leave(earlier)

    def _review(self, thread: Thread) -> None:
        """The server keeps a thread loaded for a while without a window. Nobody would see what it was sent."""
        abandoned = thread.window and not thread.window.is_open() and not thread.rollout.busy
        if thread.link and not abandoned:
            return
        free = self._free(self._codex.windows_in(thread.cwd, thread.home))
        resumed = any(window.resumes for window in free)
        if thread.link and resumed:
            thread.window = None
        elif thread.link:
            self._leave(thread)
        elif resumed or thread.rollout.prompts > thread.prompts_at_rest:
            self._leaving = [link for link in self._leaving if link.identity.session_id != thread.id]
            thread.join(None)

    def _free(self, windows: list[Window]) -> list[Window]:
        return [window for window in windows if all(window != thread.window for thread in self._threads.values())]

    def _leave(self, thread: Thread) -> None:
        # A daemon that is away now will still believe in the session when it is back, since its process runs.
        if (link := thread.rest()) and link.was_registered:
            self._leaving.append(link)
        elif link:
            link.close()
