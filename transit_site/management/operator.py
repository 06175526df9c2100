"""The operator's tool calls, straight on the ledger, for when no daemon runs on the hub's machine."""

import time
from typing import Any

from mesh.ledger.agents.callers import OPERATOR_CALLER
from mesh.ledger.handlers import run_tool
from mesh.protocol.tools import find_tool
from transit_site.management.base import open_ledger

_POLL_SECONDS = 0.5


def call_as_operator(name: str, given: dict[str, Any]) -> dict[str, Any]:
    open_ledger()
    tool = find_tool(name)
    if tool.waits:
        time.sleep(_POLL_SECONDS)  # There are no wake-ups here, so it looks once and the caller asks again.
    return run_tool(OPERATOR_CALLER, tool, tool.read_arguments(given))
