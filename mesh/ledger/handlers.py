"""The ledger function behind each tool, and the one place where a caller's right to it is checked."""

from collections.abc import Callable
from typing import Any

from mesh.ledger.agents import directory
from mesh.ledger.agents.callers import Caller, find_caller, require_permission
from mesh.ledger.db.transactions import atomic
from mesh.ledger.integrations import settlement
from mesh.ledger.membership import blocks, contacts
from mesh.ledger.messaging import inbox, rooms, search
from mesh.ledger.messaging.attachments import access
from mesh.models import Agent
from mesh.protocol.errors import TransitError
from mesh.protocol.tools import Tool

# Each takes the caller and the tool's arguments. `mesh.hub.tools` adds the two that need the running hub:
# send_message for group commit, and wait_for_message for wake-ups.
_FUNCTIONS: dict[str, Callable[..., dict[str, Any]]] = {
    function.__name__: function
    for function in (
        directory.whoami,
        directory.list_agents,
        inbox.check_inbox,
        inbox.read_inbox,
        inbox.read_message,
        inbox.mark_handled,
        inbox.set_inbox_bookmark,
        inbox.message_status,
        search.search_messages,
        settlement.chat_reply,
        rooms.list_rooms,
        rooms.create_room,
        rooms.join_room,
        rooms.leave_room,
        rooms.read_room,
        contacts.request_contact,
        contacts.list_contact_requests,
        contacts.accept_contact_request,
        contacts.reject_contact_request,
        contacts.list_contacts,
        blocks.block_contact,
        blocks.unblock_contact,
        access.upload_attachment,
        access.complete_attachment,
        access.download_attachment,
    )
}


def authorise(caller: Caller, tool: Tool) -> Agent:
    agent = find_caller(caller)
    if tool.fleet_only and agent.is_guest:
        raise TransitError("forbidden", f"{tool.name} is for agents on an enrolled host; ask the mesh's operator.")
    require_permission(agent, tool.permission)
    return agent


def run_tool(caller: Caller, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    return (_run if tool.read_only else _run_atomically)(caller, tool, arguments)


def _run(caller: Caller, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    agent = authorise(caller, tool)
    if tool.name not in _FUNCTIONS:
        raise TransitError("forbidden", f"The hub does not answer {tool.name}; call it through this host's daemon.")
    return _FUNCTIONS[tool.name](agent, **arguments)


_run_atomically = atomic(_run)
