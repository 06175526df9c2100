"""Asks hosts to start, stop and show agents, and acts on their answers. Each tool gives the id of its call."""

import posixpath
from typing import Any

import msgspec

from mesh.ledger.agents.callers import HANDLERS, tool_handler
from mesh.ledger.agents.lookup import agents_at, find_agent, operator, successor
from mesh.ledger.db.transactions import atomic
from mesh.ledger.messaging import sending
from mesh.ledger.operator import action_log
from mesh.ledger.operator.action_log import Actor
from mesh.ledger.spawning import host_calls
from mesh.models import Agent, Host, HostCall
from mesh.protocol.addresses import parse_address
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.sockets.host_calls import AnyCall, ScreenCall, StartCall, StopCall
from mesh.protocol.text import label, one_line
from mesh.protocol.tools import TOOLS


@tool_handler
def spawn_agent(
    agent: Agent, host: str | None, folder: str | None, message: str | None, **start: Any
) -> dict[str, Any]:
    if not host and not agent.host_id:
        raise invalid("You are on no host; name the host that is to run the agent.")
    folder = folder or agent.cwd
    if not folder.startswith("~"):
        folder = posixpath.join(agent.cwd, folder)
    if not folder.startswith(("/", "~")):
        raise invalid("Transit does not know your own folder; give the agent's folder as a full path.")
    name = host or agent.host_name
    if not (target := Host.objects.current().filter(name=name).first()):
        raise TransitError("no_route", f"There is no host {name}; take one from an agent's address.")
    return {"call": host_calls.make(agent, target, StartCall(folder=folder, **start), message or "")}


@tool_handler
def stop_agent(agent: Agent, address: str) -> dict[str, Any]:
    host, agent_id = _locate(agent, address)
    return {"call": host_calls.make(agent, host, StopCall(agent_id))}


def call_as_operator(actor: Actor, tool: str, given: dict[str, Any]) -> dict[str, Any]:
    """Runs `spawn_agent` or `stop_agent` for a console user. It holds no lock while it waits for the host."""

    @atomic
    def make_call() -> str:
        id = HANDLERS[tool](operator(), **TOOLS[tool].read_arguments(given))["call"]
        HostCall.objects.filter(uid=id).update(user=actor.user)
        return id

    return host_calls.wait(make_call())


def why_not_start(host: Host) -> str | None:
    """Says what keeps the host from starting agents, as far as the hub knows."""
    if not host.link:
        return f"{host} is not connected; start its daemon."
    if host.spawning is None:
        return f"{host} is too old to start agents from here; upgrade Transit there."
    if not host.spawning["folders"]:
        return (
            f"{host} starts no agents, since TRANSIT_SPAWN_FOLDERS is not set there; "
            "run `transit config set spawn_folders ~/code` on it, and restart its daemon."
        )
    return None


def read_screen(address: str) -> dict[str, Any]:
    asker = operator()
    host, agent_id = _locate(asker, address)
    return host_calls.wait(host_calls.make(asker, host, ScreenCall(agent_id)))


@atomic
def record_answer(host_pk: int, id: str, result: dict[str, Any] | None, error: dict[str, Any] | None) -> None:
    """Takes a daemon's answer, which may come late or twice. What follows from it happens once."""
    if not (row := host_calls.find_unanswered(host_pk, id)):
        return
    if error or result is None:
        host_calls.save_answer(row, {"error": error or {}})
        return
    call = msgspec.json.decode(row.call, type=AnyCall)
    actor = Actor.in_console(row.user) if row.user else Actor(call.caller)
    match call:
        case StartCall():
            address = f"{call.name}@{row.host}"
            folder = one_line(label(str(result.get("folder"))))
            sentence = f"Started {address}, with {one_line(call.harness)} in {folder}."
            action_log.record(actor, sentence, agents_at([address]).get(address))
            result |= _send_first_message(row, address)
        case StopCall():
            stopped = row.host.agents.get(uid=call.agent_id)
            action_log.record(actor, f"Stopped {stopped}.", stopped)
    host_calls.save_answer(row, {"result": result})


def _send_first_message(row: HostCall, address: str) -> dict[str, Any]:
    """Gives what the call's result says of the message."""
    if not row.message:
        return {}
    try:
        arguments = TOOLS["send_message"].read_arguments({"to": address, "message": row.message})
        sending.send_message(successor(row.caller), **arguments)
    except TransitError as error:
        if error.code in ("hub_unavailable", "storage_full"):
            raise  # The daemon answers again.
        return {"note": f"It runs, but your message was refused. {error.message}"}
    return {}


def _locate(asker: Agent, typed: str) -> tuple[Host, str]:
    agent = find_agent(typed, asker)
    if not agent.host:
        address = parse_address(typed)
        raise TransitError("forbidden", f"Transit did not start {address}; give an agent that it started.")
    return agent.host, agent.uid
