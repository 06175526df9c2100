"""The tools that move files. The work is done on threads, so that neither disk nor network holds up the loop."""

import asyncio
import contextlib
import hashlib
import json
import time
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from mesh.daemon.app import Daemon
from mesh.daemon.sessions.model import LocalAgent
from mesh.protocol import guards, limits
from mesh.protocol.addresses import parse_address
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_key
from mesh.runtime.sharing import Turns

if TYPE_CHECKING:
    from mesh.client.files.transfers import Transfers

R = TypeVar("R")
AskHub = Callable[[str, dict[str, Any]], Coroutine[Any, Any, dict[str, Any]]]

_threads = ThreadPoolExecutor(limits.FILE_CALLS_PER_HOST, "files")
_agents_turns = Turns(limits.FILE_CALLS_PER_AGENT)
_keys_turns = Turns(1)  # A retry waits for the first try, and then finds what that has sent.


class _Abandoned(Exception):
    """Ends a thread's work once nobody waits for it."""


class FileCall:
    """Serves one call of an agent."""

    def __init__(self, daemon: Daemon, agent: LocalAgent, ask_hub: AskHub) -> None:
        self._daemon = daemon
        self._agent = agent
        self._folder = agent.folder
        self._ask_hub = ask_hub
        self._loop = asyncio.get_running_loop()
        self._is_abandoned = False
        self._moved_at = time.monotonic()
        self._uploaded: list[str] = []

    async def save(self, attachment_id: str) -> dict[str, Any]:
        return await self._on_thread(lambda: self._save(attachment_id))

    async def send(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Uploads the files, and only then gives the message to the sender, which orders it among the others."""
        guards.check_request(parse_address(arguments["to"]), arguments["expect_reply_seconds"], arguments["wake"])
        key = arguments["message_id"] or new_key(time.time())
        paths = hashlib.sha256(json.dumps(arguments["files"]).encode()).hexdigest()[:32]

        async def send_with(uploads: Sequence[str]) -> dict[str, Any]:
            attachments = list(dict.fromkeys([*arguments["attachments"], *uploads]))
            message = arguments | {"attachments": attachments, "message_id": key}
            return await self._daemon.sender.send(self._agent, message, files=" ".join([paths, *uploads]))

        async with _keys_turns.of((self._agent.id, key)):
            if (first_try := self._daemon.sent_log.files_of(self._agent.id, key)) is not None:
                first_paths, *uploads = first_try.split(" ")
                if first_paths != paths:
                    raise guards.idempotency_conflict(key)
                return await send_with(uploads)
            try:
                await self._on_thread(lambda: self._upload(arguments["files"], key))
                return await send_with(self._uploaded)
            except TransitError as error:
                await self._discard_uploads(error)
                raise

    async def _discard_uploads(self, error: TransitError) -> None:
        """A send that fails uses up none of the quota. After an outage, a retry goes on from what is there."""
        if self._uploaded and error.code != "hub_unavailable":
            with contextlib.suppress(TransitError):
                await self._ask_hub("discard_uploads", {"ids": self._uploaded})

    async def _on_thread(self, work: Callable[[], R]) -> R:
        async with _agents_turns.of(self._agent.id):
            running = self._loop.run_in_executor(_threads, work)
            self._moved_at = time.monotonic()
            try:
                while not (await asyncio.wait([running], timeout=1))[0]:
                    is_stalled = time.monotonic() - self._moved_at > limits.PING_SECONDS
                    if is_stalled and not self._daemon.hub_link.connected:
                        raise self._daemon.hub_link.unavailable()
                return running.result()
            finally:
                self._is_abandoned = True
                running.cancel()

    # The rest runs on a thread, and so do its imports, which are slow.

    def _save(self, attachment_id: str) -> dict[str, Any]:
        from mesh.client.files import saving

        return saving.save(self._transfers(), attachment_id, self._folder)

    def _upload(self, paths: Sequence[str], key: str) -> None:
        from mesh.client.files.confinement import open_for_tool

        with open_for_tool(paths, self._folder, self._daemon.folder, self._note_progress) as sources:
            for source in sources.opened:
                self._uploaded.append(self._transfers().upload(source, key))

    def _transfers(self) -> "Transfers":
        from mesh.client.files.transfers import Transfers

        return Transfers(self._daemon.hub_link.enrolment, self._call_tool, self._note_progress)

    def _call_tool(self, tool: str, **arguments: Any) -> dict[str, Any]:
        self._note_progress()
        return asyncio.run_coroutine_threadsafe(self._ask_hub(tool, arguments), self._loop).result()

    def _note_progress(self, *progress: object) -> None:
        if self._is_abandoned:
            raise _Abandoned
        self._moved_at = time.monotonic()
