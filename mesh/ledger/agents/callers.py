"""Turns a connection's claim into the agent that it may act as."""

from collections.abc import Collection
from typing import NamedTuple

from mesh.ledger.agents.lookup import agents_at, successor
from mesh.ledger.db import row_cache
from mesh.models import Agent
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets.wire import OPERATOR_ID
from mesh.protocol.tools import Handlers, Place

# A ledger function answers the tool of its name once it is marked `@tool_handler`. It takes the calling agent,
# then the tool's arguments.
HANDLERS = Handlers(Place.HUB)
tool_handler = HANDLERS.register


class Caller(NamedTuple):
    """Names the agent that a call comes from.

    The code that has checked a host or a token builds it, and it never finds an agent of another host.
    """

    host_pk: int | None
    uid: str | None = None
    address: str = ""  # This counts only where there is no uid.

    @classmethod
    def of(cls, agent: Agent) -> "Caller":
        return cls(agent.host_id, agent.uid, agent.address)


OPERATOR_CALLER = Caller(None, OPERATOR_ID)


def find_callers(callers: Collection[Caller]) -> dict[Caller, Agent]:
    """Finds the agents behind those callers that the ledger knows, retired ones included."""
    by_uid = {(a.host_id, a.uid): a for a in row_cache.fetch(Agent, "uid", {each.uid for each in callers if each.uid})}
    by_address = agents_at({caller.address for caller in callers if not caller.uid})
    found = {}
    for caller in callers:
        agent = by_uid.get((caller.host_pk, caller.uid)) if caller.uid else by_address.get(caller.address)
        if agent and agent.host_id == caller.host_pk:
            found[caller] = successor(agent)
    return found


def find_caller(caller: Caller) -> Agent:
    agent = find_callers([caller]).get(caller)
    if not agent or agent.retired_at:
        raise unknown_caller()
    return agent


def unknown_caller() -> TransitError:
    return TransitError("no_identity", "The hub does not know this agent, or has revoked it; tell your human.")
