"""The tools that a daemon answers, or takes part in. It passes every other call on to the hub.

A handler takes the daemon and the calling agent, which is None for the operator, then the tool's arguments.
"""

import asyncio
import contextlib
import functools
import shlex
from collections.abc import Awaitable, Callable
from typing import Any

from mesh.daemon.app import Daemon
from mesh.daemon.delivery.handover import Handover
from mesh.daemon.delivery.queue import Wait
from mesh.daemon.files import FileCall
from mesh.daemon.sessions.directory import list_own_agents
from mesh.daemon.sessions.model import LocalAgent
from mesh.protocol import limits
from mesh.protocol.addresses import OPERATOR, parse_name
from mesh.protocol.errors import TransitError, no_folder
from mesh.protocol.results import new_entry
from mesh.protocol.sockets import wire
from mesh.protocol.tools import PERMISSIONS, TOOLS, Handlers, Place, Tool

Result = dict[str, Any]

HANDLERS = Handlers(Place.DAEMON)
_CONFIRM_NAME_SECONDS = 2
_CHECKOUT_SECONDS = 0.2


async def call_tool(daemon: Daemon, agent: LocalAgent | None, tool: Tool, given: dict[str, Any]) -> Result | Handover:
    arguments = tool.read_arguments(given)
    for feature, what in tool.features_needed(arguments).items():
        daemon.require_hub_feature(feature, what)
    if Place.DAEMON in tool.runs_on:
        return await HANDLERS[tool.name](daemon, agent, **arguments)
    params = tool.without_defaults(arguments)
    if tool.name == "read_inbox":
        return await _read(daemon, agent, tool.name, params)
    if tool.asks_host:
        return await ask_hub(daemon, agent, tool.name, params, limits.HOST_CALL_SECONDS)
    result = await ask_hub(daemon, agent, tool.name, params, arguments["timeout_seconds"] if tool.waits else 0)
    if tool.gives_url and daemon.certificate:
        note = f"To trust the hub at this url, give curl --cacert {shlex.quote(str(daemon.certificate))}"
        return result | {"certificate": str(daemon.certificate), "note": note}
    return result


async def ask_hub(
    daemon: Daemon, agent: LocalAgent | None, method: str, params: dict[str, Any], extra_seconds: float = 0
) -> Result:
    address, id = (daemon.address(agent), agent.id) if agent else (OPERATOR, wire.OPERATOR_ID)
    with daemon.allowances.hub_calls.using(id):
        return await daemon.hub_link.call(address, id, method, params, extra_seconds)


async def _read(
    daemon: Daemon, agent: LocalAgent | None, method: str, params: dict[str, Any], extra_seconds: float = 0
) -> Result:
    """Asks the hub for entries of the agent's inbox. The tmux line is not typed for what it has read."""
    with daemon.unread.reading(agent, is_whole=not params.get("reply_to")) as read:
        result = await ask_hub(daemon, agent, method, params, extra_seconds)
        read += result["entries"]
    return result


@HANDLERS.register
async def send_message(daemon: Daemon, agent: LocalAgent | None, **arguments: Any) -> Result:
    if arguments["files"]:
        return await _file_call(daemon, agent).send(arguments)
    return await daemon.sender.send(agent, arguments)


@HANDLERS.register
async def save_attachment(daemon: Daemon, agent: LocalAgent | None, attachment_id: str) -> Result:
    return await _file_call(daemon, agent).save(attachment_id)


def _file_call(daemon: Daemon, agent: LocalAgent | None) -> FileCall:
    if not agent:
        raise no_folder()
    return FileCall(daemon, agent, functools.partial(ask_hub, daemon, agent))


@HANDLERS.register
async def whoami(daemon: Daemon, agent: LocalAgent | None) -> Result:
    if not agent:
        return await ask_hub(daemon, None, "whoami", {})
    return {
        "address": daemon.address(agent),
        "host": daemon.host,
        "kind": "fleet",
        "connected": daemon.hub_link.connected,
        "adapter": agent.woken_by,
        "permissions": list(PERMISSIONS),
    }


@HANDLERS.register
async def list_agents(daemon: Daemon, agent: LocalAgent | None, host: str | None, query: str | None) -> Result:
    return await _list(
        daemon, lambda: ask_hub(daemon, agent, "list_agents", {"host": host, "query": query}), host, query
    )


async def who(daemon: Daemon, params: dict[str, Any]) -> Result:
    """Lists agents for a command, which needs no identity for it."""
    query = TOOLS["list_agents"].read_arguments(params)["query"]

    async def ask() -> Result:
        with daemon.allowances.hub_calls.using(daemon.host):
            return await daemon.hub_link.call("", "", "who", {"query": query})

    return await _list(daemon, ask, None, query)


async def _list(daemon: Daemon, ask: Callable[[], Awaitable[Result]], host: str | None, query: str | None) -> Result:
    """Asks the hub. If that is away, this host's own agents are still known."""
    await daemon.checkouts.wait(_CHECKOUT_SECONDS)  # The caller itself may have become live with this call.
    try:
        return await ask()
    except TransitError as error:
        if error.code != "hub_unavailable" or (host and host.removeprefix("@") != daemon.host):
            raise
        return list_own_agents(daemon.names.agents(), daemon.host, query)


@HANDLERS.register
async def claim_name(daemon: Daemon, agent: LocalAgent | None, name: str, take_over: bool) -> Result:
    if not agent:
        raise TransitError("forbidden", f"The name of {OPERATOR} is fixed; call this from an agent's session.")
    name = parse_name(name.strip().lower().removesuffix(f"@{daemon.host}"))
    daemon.registry.check_claim(agent, name, take_over)
    await daemon.panes.rename(agent, name)
    agent = daemon.registry.claim(agent, name, take_over)
    await daemon.spool.flush()
    # The hub answers a call after all that was sent before it, so the new address then works everywhere.
    if daemon.hub_link.connected:
        with contextlib.suppress(TransitError, TimeoutError):
            await asyncio.wait_for(ask_hub(daemon, agent, "whoami", {}), _CONFIRM_NAME_SECONDS)
    return {"address": daemon.address(agent)}


@HANDLERS.register
async def read_message(daemon: Daemon, agent: LocalAgent | None, id: str) -> Result:
    """Asks the hub. If that is away or slow, a same-host message which it does not have yet is read from the spool."""
    spooled = _spooled_entry(daemon, agent, id)
    if not spooled:
        return await ask_hub(daemon, agent, "read_message", {"id": id})
    try:
        async with asyncio.timeout(limits.SEND_TIMEOUT_SECONDS):
            return await ask_hub(daemon, agent, "read_message", {"id": id})
    except TimeoutError:
        return spooled
    except TransitError as error:
        if error.code != daemon.hub_link.unavailable().code:
            raise
        return spooled


def _spooled_entry(daemon: Daemon, reader: LocalAgent | None, id: str) -> Result | None:
    """Gives the entry as the hub would, but for its `seq`. Only the message's recipient and its sender get one."""
    send = daemon.sender.unsent(id)
    if not send or not send.to_agent_id:
        return None
    # The queue follows a session that has become another agent since the message was sent.
    state = reader.queue.state_of(id) if reader and reader.queue else None
    reader_id = reader.id if reader else wire.OPERATOR_ID
    if not state and reader_id == send.to_agent_id:
        state = "injected"  # before this daemon started
    if not state and reader_id != send.agent_id:
        return None
    entry = new_entry(
        id=send.id,
        kind="dm",
        sender=send.sender,
        to=send.to,
        ts=send.ts,
        body=send.body,
        state=state,
        reply_to=send.reply_to,
        reply_by=send.reply_by,
        final=send.final,
        attachments=send.attachments,
    )
    return entry | {"files": []}  # A message with attachments takes no short cut.


@HANDLERS.register
async def wait_for_message(daemon: Daemon, agent: LocalAgent | None, **arguments: Any) -> Result | Handover:
    """Asks the hub. The entries that it returns are not pushed as well, provided that the caller gets them."""
    if not agent:
        return await ask_hub(daemon, None, "wait_for_message", arguments, arguments["timeout_seconds"])
    queue = daemon.router.queue(agent)
    wait = Wait(arguments["after"], arguments["reply_to"], agent.process)
    states: dict[str, str] = {}

    def end_wait(is_shown: bool) -> None:
        queue.end_wait(wait, states if is_shown else {})
        daemon.router.offer(agent)

    queue.begin_wait(wait)
    try:
        result = await _read(daemon, agent, "wait_for_message", arguments, arguments["timeout_seconds"])
        entries = result["entries"]
    except BaseException:
        end_wait(is_shown=False)
        raise
    if not queue.adapter:
        # An agent without push closes its entries itself. But a stall notice would end each wait for its request.
        entries = [
            entry for entry in entries if arguments["reply_to"] and entry.get("reason") not in (None, "deadline")
        ]
    if not entries:
        end_wait(is_shown=False)
        return result
    for entry in entries:
        states[entry["id"]] = entry["state"]
        if entry["state"] == "queued":
            entry["state"] = "injected"
    return Handover(result, end_wait)
