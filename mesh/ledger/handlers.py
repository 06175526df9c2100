"""Runs a tool's handler on the ledger. This is the one place where a caller's right to a tool is checked."""

from typing import Any

from mesh.ledger.agents import directory
from mesh.ledger.agents.callers import HANDLERS, Caller, find_caller
from mesh.ledger.agents.visibility import require_tool
from mesh.ledger.db.transactions import atomic
from mesh.ledger.integrations import settlement
from mesh.ledger.membership import blocks, contacts
from mesh.ledger.messaging import following, inbox, rooms, search, sending
from mesh.ledger.messaging.attachments import access
from mesh.ledger.spawning import agents as spawning
from mesh.models import Agent
from mesh.protocol.errors import TransitError
from mesh.protocol.tools import Place, Tool

# Importing a module registers its handlers.
_MODULES_WITH_HANDLERS = (
    access,
    blocks,
    contacts,
    directory,
    following,
    inbox,
    rooms,
    search,
    sending,
    settlement,
    spawning,
)


def authorise(caller: Caller, tool: Tool) -> Agent:
    agent = find_caller(caller)
    require_tool(agent, tool)
    return agent


def run_tool(caller: Caller, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    return (_run if tool.read_only else _run_atomically)(caller, tool, arguments)


def _run(caller: Caller, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    agent = authorise(caller, tool)
    if Place.HUB not in tool.runs_on:
        raise TransitError("forbidden", f"The hub does not answer {tool.name}; call it through this host's daemon.")
    return HANDLERS[tool.name](agent, **arguments)


_run_atomically = atomic(_run)
