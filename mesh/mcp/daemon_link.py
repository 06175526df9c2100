"""A lasting connection to the daemon, made again whenever the daemon has restarted."""

import asyncio
import itertools
import os
from typing import Any

import msgspec

from mesh.client.daemon_client import caller_hints, daemon_unavailable, encode_call, encode_line, timeout_for, unwrap
from mesh.client.folder import DataFolder
from mesh.mcp.messages import Ending, RequestId
from mesh.protocol import limits
from mesh.runtime.tasks import Tasks, settle

Calls = dict[int, asyncio.Future[dict[str, Any]]]


class DaemonLink:
    def __init__(self, folder: DataFolder) -> None:
        self._folder, self._hints = folder, caller_hints()
        self._rids = itertools.count(1)
        self._connecting = asyncio.Lock()
        self._connection: tuple[asyncio.StreamWriter, Calls] | None = None
        self._waits: dict[RequestId, tuple[asyncio.StreamWriter, int]] = {}
        self._tasks = Tasks()

    async def call(
        self, method: str, params: dict[str, Any], hints: dict[str, object], wait_id: RequestId | None = None
    ) -> dict[str, Any]:
        """For a wait, the daemon closes no entry until `settle_wait` is called with this `wait_id`."""
        rid = next(self._rids)
        line = encode_call(rid, method, params, self._hints | hints, confirms=wait_id is not None)
        writer, calls = self._connection or await self._connect()
        if writer.is_closing():
            raise daemon_unavailable(self._folder)
        answer = calls[rid] = asyncio.get_running_loop().create_future()
        writer.write(line)
        if wait_id is not None:
            self._waits[wait_id] = (writer, rid)
        timer = answer.get_loop().call_later(
            timeout_for(method, params), lambda: settle(answer, daemon_unavailable(self._folder))
        )
        try:
            return unwrap(await answer)
        finally:
            timer.cancel()
            if calls.pop(rid, None) and not writer.is_closing():
                writer.write(b'{"t":"cancel","rid":%d}\n' % rid)

    def settle_wait(self, ending: Ending) -> None:
        if ending.id in self._waits:
            writer, rid = self._waits.pop(ending.id)
            if not writer.is_closing():
                writer.write(encode_line({"t": "shown" if ending.is_shown else "cancel", "rid": rid}))

    async def _connect(self) -> tuple[asyncio.StreamWriter, Calls]:
        async with self._connecting:
            if not self._connection:
                try:
                    path = os.path.realpath(self._folder.daemon_socket)  # noqa: ASYNC240
                    reader, writer = await asyncio.open_unix_connection(path, limit=2 * limits.FRAME_BYTES)
                except OSError as failure:
                    raise daemon_unavailable(self._folder, failure) from None
                self._connection = (writer, {})
                self._tasks.start(self._read_answers(reader, *self._connection))
            return self._connection

    async def _read_answers(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, calls: Calls) -> None:
        try:
            async for line in reader:
                answer = msgspec.json.decode(line)
                if waiting := calls.pop(answer.get("rid"), None):
                    settle(waiting, answer)
        except (OSError, ValueError, msgspec.DecodeError):
            pass
        finally:
            self._connection = None
            writer.close()
            for waiting in calls.values():
                settle(waiting, daemon_unavailable(self._folder))
