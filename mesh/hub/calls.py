"""A tool call at the hub, from a daemon or over HTTP alike."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import Any

from mesh.hub import pushed
from mesh.hub.app import READERS, hub
from mesh.hub.wakeups.subscriptions import wait_for
from mesh.ledger.agents.callers import Caller
from mesh.ledger.db import wakeups
from mesh.ledger.delivery import unpushed
from mesh.ledger.handlers import authorise, run_tool
from mesh.ledger.messaging.attachments import access, files
from mesh.ledger.messaging.sending import Outgoing, Rejection
from mesh.ledger.spawning import host_calls
from mesh.protocol import limits
from mesh.protocol.tools import TOOLS, Handlers, Place, Tool
from mesh.runtime.sharing import Allowance, Turns

_LOOK_AGAIN_SECONDS = 5  # in case a wake-up was lost
_LOOK_AT_HOST_SECONDS = 1  # A host that goes silent announces nothing.

# Each door counts a call here for as long as it runs.
CALLS_UNDER_WAY = Allowance(limits.CALLS_PER_AGENT, "calls under way at the hub")
# With these, neither an agent nor a host can fill the queue of the readers or of the writer.
_agents_turns = Turns(2)
_hosts_turns = Turns(READERS - 1)
_search_turns = Turns(1)

# A handler here takes the place of the ledger's, for a tool that joins the group commit or has threads of its own.
HANDLERS = Handlers(Place.HUB)


async def call_tool(caller: Caller, tool: Tool, given: dict[str, Any]) -> dict[str, Any]:
    arguments = tool.read_arguments(given)
    if handler := HANDLERS.get(tool.name):
        return await handler(caller, **arguments)
    if tool.waits:
        return await _wait(caller, tool, arguments)
    result = await _run(caller, tool, arguments)
    return await _answer_to(result["call"]) if tool.asks_host else result


@HANDLERS.register
async def send_message(caller: Caller, **arguments: Any) -> dict[str, Any]:
    outgoing = Outgoing.from_arguments(caller, arguments)
    outcome = await hub.commit(outgoing)
    if isinstance(outcome, Rejection):
        raise outcome.error
    return outcome.as_result(outgoing.key)


@HANDLERS.register
async def search_messages(caller: Caller, **arguments: Any) -> dict[str, Any]:
    async with _search_turns.of(caller.host_pk or caller):
        return await hub.search(run_tool, caller, TOOLS["search_messages"], arguments)


@HANDLERS.register
async def cancel_message(caller: Caller, **arguments: Any) -> dict[str, Any]:
    """Only what no adapter has can be taken back, so the ledger must first hear of the latest pushes."""
    if hub.relay:
        await asyncio.sleep(2 * pushed.SAVE_SECONDS)  # Another process may have made them.
    await hub.pushed.save()
    return await _run(caller, TOOLS["cancel_message"], arguments)


async def discard_uploads(caller: Caller, ids: list[str]) -> None:
    async with turn_of(caller):
        for name in await hub.write(access.discard_uploads, caller, ids):
            await asyncio.to_thread(files.delete, name)


async def watch_inbox(caller: Caller, known: list[str] | None) -> list[str]:
    """Gives the ids of the open entries that call for the tmux line, once they differ from those that are known."""
    deadline = time.monotonic() + limits.WATCH_SECONDS
    async with turn_of(caller, is_wait=True):
        agent = await hub.read(authorise, caller, TOOLS["read_inbox"])
    with hub.wakeups.watching(wakeups.ENTRIES, wakeups.DELIVERIES, pk=agent.pk) as changed:
        while True:
            async with turn_of(caller, is_wait=True):
                ids, has_unmarked = await hub.read(unpushed.waiting_for, agent.pk)
                if has_unmarked:
                    await hub.write(unpushed.announce, agent.pk)
            left = deadline - time.monotonic()
            if ids != known or left <= 0:
                return ids
            await wait_for(changed, min(left, _LOOK_AGAIN_SECONDS))


@contextlib.asynccontextmanager
async def turn_of(caller: Caller, is_wait: bool = False) -> AsyncIterator[None]:
    """Waits queue apart from other calls, since a host's many waits each look at the ledger again and again."""
    async with _agents_turns.of((caller, is_wait)), _hosts_turns.of((caller.host_pk or caller, is_wait)):
        yield


async def _run(caller: Caller, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    async with turn_of(caller, tool.waits):
        return await (hub.read if tool.read_only else hub.write)(run_tool, caller, tool, arguments)


async def _answer_to(call_id: str) -> dict[str, Any]:
    with hub.wakeups.watching(wakeups.HOST_CALLS) as changed:
        while (result := await hub.write(host_calls.collect, call_id)) is None:
            await wait_for(changed, _LOOK_AT_HOST_SECONDS)
    return result


async def _wait(caller: Caller, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Runs the tool whenever the caller's inbox grows, until it finds `entries` or its time is up."""
    deadline = time.monotonic() + arguments["timeout_seconds"]
    async with turn_of(caller, is_wait=True):
        agent = await hub.read(authorise, caller, tool)
    with hub.wakeups.watching(wakeups.ENTRIES, wakeups.AGENTS, pk=agent.pk) as changed:
        while True:
            result = await _run(caller, tool, arguments)
            left = deadline - time.monotonic()
            if result["entries"] or left <= 0:
                return result
            await wait_for(changed, min(left, _LOOK_AGAIN_SECONDS))
