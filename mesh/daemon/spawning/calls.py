"""The daemon's end of the hub's calls. It takes each call once, and answers until the hub has heard."""

import asyncio
import contextlib
import json
import re
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import msgspec

from mesh.daemon.hub_link import HubLink
from mesh.daemon.spool.database import Spool
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.sockets.host_calls import AnyCall, ScreenCall
from mesh.runtime.tasks import Tasks, as_transit_error

Json = dict[str, Any]

_CALL_ID = re.compile(r"call_[0-9a-f]{12}")  # It becomes the name of a file and of a window.
_RETRY_SECONDS = 2


class HostCalls:
    """Takes the host calls that wait at the hub, and keeps each answer until the hub has it."""

    def __init__(self, spool: Spool, hub_link: HubLink) -> None:
        self._spool = spool
        self._hub_link = hub_link
        self._unheard = {id: json.loads(answer) for id, answer in spool.query("SELECT id, answer FROM answers")}
        self._has_calls = asyncio.Event()
        self._has_answers = asyncio.Event()
        self._tasks = Tasks()

    def look(self) -> None:
        """Call it when the hub says that calls are waiting."""
        self._has_calls.set()

    def answer(self, id: str, outcome: Json | TransitError, is_kept: bool = True) -> None:
        """A kept answer outlives a crash, since the hub logs it and sends a started agent its message."""
        answer = {"error": outcome.as_dict()} if isinstance(outcome, TransitError) else {"result": outcome}
        self._unheard[id] = answer
        if is_kept:
            self._spool.defer("INSERT OR REPLACE INTO answers VALUES (?, ?)", id, json.dumps(answer))
        self._has_answers.set()

    async def keep_taking(self, run: Callable[[AnyCall], Awaitable[Json]]) -> NoReturn:
        while True:
            await self._has_calls.wait()
            self._has_calls.clear()
            with contextlib.suppress(TransitError):  # The callers are told by the hub.
                for fields in (await self._hub_link.call("", "", "take_calls", {}))["calls"]:
                    if _CALL_ID.fullmatch(fields["id"]):
                        self._tasks.start(self._serve(fields, run))

    async def keep_answering(self) -> NoReturn:
        while True:
            self._has_answers.clear()
            for id in list(self._unheard):
                if self._hub_link.connected and await self._tell(id):
                    del self._unheard[id]
                    self._spool.defer("DELETE FROM answers WHERE id = ?", id)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._has_answers.wait(), _RETRY_SECONDS if self._unheard else None)

    async def _tell(self, id: str) -> bool:
        """Sends an answer, once what it tells of is on disk. Says whether that need not be done again."""
        await self._spool.flush()
        try:
            await self._hub_link.call("", "", "answer_call", {"id": id} | self._unheard[id])
        except TransitError as error:
            return not error.retryable
        return True

    async def _serve(self, fields: Json, run: Callable[[AnyCall], Awaitable[Json]]) -> None:
        try:
            call = msgspec.convert(fields, AnyCall)
        except msgspec.ValidationError:
            self.answer(fields["id"], invalid("The host does not know this call; upgrade Transit there."))
            return
        try:
            self.answer(call.id, await run(call), is_kept=not isinstance(call, ScreenCall))
        except Exception as failure:
            self.answer(call.id, as_transit_error(failure), is_kept=False)
