"""The operator's tool calls, straight on the ledger, for when no daemon runs on the hub's machine."""

import time
from typing import Any

from mesh.ledger.agents.callers import OPERATOR_CALLER
from mesh.ledger.agents.lookup import operator
from mesh.ledger.handlers import run_tool
from mesh.ledger.messaging import inbox, sending
from mesh.protocol.tools import find_tool
from transit_site.management.base import open_ledger

_POLL_SECONDS = 0.5


def call_as_operator(name: str, given: dict[str, Any]) -> dict[str, Any]:
    open_ledger()
    if name == "send_message":
        request = sending.Outgoing.from_arguments(OPERATOR_CALLER, given)
        return sending.send(request).as_result(request.key)
    tool = find_tool(name)
    arguments = tool.read_arguments(given)
    if name == "wait_for_message":
        time.sleep(_POLL_SECONDS)  # there are no wake-ups here, and the caller asks again
        return {"entries": inbox.awaited_entries(operator(), arguments["after"], arguments["reply_to"])}
    return run_tool(OPERATOR_CALLER, tool, arguments)
