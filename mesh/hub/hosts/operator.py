"""What an operator host may ask of the hub besides the tools."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from django.db import connection

from mesh.hub.app import hub
from mesh.hub.wakeups.subscriptions import wait_for
from mesh.hub.writer import guarded
from mesh.ledger.db import wakeups
from mesh.ledger.operations import OPERATIONS
from mesh.ledger.operator import sign_in
from mesh.ledger.operator.action_log import Actor
from mesh.ledger.operator.feed import read_feed
from mesh.protocol import limits
from mesh.protocol.arguments import Argument
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_id
from mesh.protocol.text import quoted
from mesh.runtime.tasks import as_transit_error

logger = logging.getLogger(__name__)

Json = dict[str, Any]

JOBS_PER_HOST = 8
PIECE_CHARACTERS = 32 * limits.KIB  # A piece is small, so that deliveries on the same link get in between.
PIECE_WAIT_SECONDS = 20  # The daemon gives up on a call after a minute, so a slow job answers "not yet".
ABANDONED_SECONDS = 90
_TAIL_POLL_SECONDS = 1  # A post that enters no inbox announces nothing.

# Operations have threads of their own, so that a slow one holds up neither the writer nor the readers.
_threads = ThreadPoolExecutor(2 * JOBS_PER_HOST, "operation")


@dataclass
class _Job:
    """An operation that is running, or whose output has not all been fetched."""

    output: asyncio.Future[str]
    expiry: asyncio.TimerHandle | None = None


class OperatorCalls:
    """The operator's calls on one host's link.

    An operation's output is JSON text of any length, which the caller fetches a piece at a time.
    """

    def __init__(self, host_name: str) -> None:
        self._host_name = host_name
        self._jobs: dict[str, _Job] = {}
        self.methods: dict[str, Callable[[Json], Awaitable[Json]]] = {
            "admin": _make_sign_in_link,
            "tail": _tail,
            "operation": self._start,
            "operation_output": self._continue,
        }

    async def _start(self, params: Json) -> Json:
        name = Argument("name", required=True).read(params.get("name"))
        if sum(not job.output.done() for job in self._jobs.values()) >= JOBS_PER_HOST:
            message = f"{JOBS_PER_HOST} commands from this host are still running; retry when one has ended."
            raise TransitError("rate_limited", message)
        # The arguments are not logged, because they may hold secrets.
        logger.info("The host %s runs the operation %s", self._host_name, quoted(name))
        actor = Actor.on_host(self._host_name)
        job_id = new_id("job")
        output = asyncio.get_running_loop().run_in_executor(_threads, _run, name, params.get("arguments", {}), actor)
        self._jobs[job_id] = _Job(output)
        output.add_done_callback(lambda _: self._keep_for_a_while(job_id))
        return await self._piece(job_id, 0)

    async def _continue(self, params: Json) -> Json:
        job_id = Argument("job", required=True).read(params.get("job"))
        offset = Argument("offset", "integer", required=True).read(params.get("offset"))
        if job_id not in self._jobs:
            raise TransitError("hub_unavailable", "The hub no longer has the output of this command; run it again.")
        return await self._piece(job_id, offset)

    async def _piece(self, job_id: str, offset: int) -> Json:
        job = self._jobs[job_id]
        await asyncio.wait([job.output], timeout=PIECE_WAIT_SECONDS)
        if not job.output.done():
            return {"job": job_id, "text": "", "more": True}
        text = job.output.result()
        end = offset + PIECE_CHARACTERS
        if end < len(text):
            self._keep_for_a_while(job_id)
        else:
            self._forget(job_id)
        return {"job": job_id, "text": text[offset:end], "more": end < len(text)}

    def _keep_for_a_while(self, job_id: str) -> None:
        """Drops a job's output once its caller has stopped fetching it, as after a Ctrl-C."""
        if job := self._jobs.get(job_id):
            if job.expiry:
                job.expiry.cancel()
            job.expiry = asyncio.get_running_loop().call_later(ABANDONED_SECONDS, self._forget, job_id)

    def _forget(self, job_id: str) -> None:
        job = self._jobs.pop(job_id, None)
        if job and job.expiry:
            job.expiry.cancel()


def _run(name: str, arguments: Any, actor: Actor) -> str:
    """Runs an operation. Its error is part of its output, so that the caller can tell it from a broken link."""
    try:
        return json.dumps(guarded(lambda: OPERATIONS.run(name, arguments, actor)).as_dict())
    except Exception as failure:
        return json.dumps({"error": as_transit_error(failure).as_dict()})
    finally:
        connection.close()


async def _make_sign_in_link(params: Json) -> Json:
    return await hub.write(sign_in.make_link)


async def _tail(params: Json) -> Json:
    """Gives the next page of the mesh's messages. With a cursor, it waits until there is one."""
    view = params.get("view")
    read = hub.search if isinstance(view, dict) and view.get("words") else hub.read
    deadline = time.monotonic() + limits.WAIT_SECONDS
    with hub.wakeups.watching(wakeups.ENTRIES) as changed:
        page = await read(read_feed, params)
        while params.get("after") is not None and not page["messages"] and (left := deadline - time.monotonic()) > 0:
            await wait_for(changed, min(left, _TAIL_POLL_SECONDS))
            page = await read(read_feed, params | {"after": page["cursor"], "after_reply": page["reply_cursor"]})
    return page
