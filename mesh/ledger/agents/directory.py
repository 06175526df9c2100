"""Tells an agent who it is and who else is in the mesh, as far as it may know."""

from typing import Any

from django.db.models import Case, Q, When

from mesh.ledger.agents.callers import tool_handler
from mesh.ledger.agents.lookup import newcomer, operator
from mesh.ledger.agents.visibility import (
    Right,
    listed_publicly,
    listed_to,
    may,
    permissions_of,
    sees_details,
    sees_presence,
    visible_to,
)
from mesh.models import Agent
from mesh.protocol import limits, presence
from mesh.protocol.ids import timestamp

_SHOWN = ("address", "harness", "status", "cwd", "title", "attention", "detail", "since", "push", "repo", "branch")


@tool_handler
def whoami(agent: Agent) -> dict[str, Any]:
    """Describes a caller that has no daemon. A fleet agent's daemon answers this itself."""
    return {
        "address": agent.address,
        "host": agent.host_name,
        "kind": agent.kind,
        "connected": True,
        "adapter": None,
        "permissions": permissions_of(agent),
    }


@tool_handler
def list_agents(agent: Agent, host: str | None = None, query: str | None = None) -> dict[str, Any]:
    agents = listed_to(agent)
    if host:
        agents = agents.filter(address__endswith=f"@{host.removeprefix('@')}")
    # What matches, and the order, must show nothing that the caller may not see.
    searched = presence.SEARCHED if may(agent, Right.SEE_DETAILS) else ("address",)
    for word in presence.query_words(query):
        agents = agents.filter(Q(*((f"{field}__icontains", word) for field in searched), _connector=Q.OR))
    offline_last = Case(When(status=Agent.Status.OFFLINE, then=1), default=0)
    order: list[Any] = [offline_last] if may(agent, Right.SEE_PRESENCE) else []
    found = list(agents.order_by(*order, "address")[: limits.LISTED_AGENTS + 1])
    shown = [_describe(other, agent) for other in found[: limits.LISTED_AGENTS]]
    return {"agents": shown} | ({"more": True} if len(found) > len(shown) else {})


def list_for_host(is_operator_host: bool, query: str | None) -> dict[str, Any]:
    """Lists agents for a command that has no identity."""
    return list_agents(operator() if is_operator_host else newcomer(), query=query)


def public_directory() -> dict[str, Any]:
    """Lists the agents that chose to be found, for anybody at all."""
    addresses = listed_publicly().order_by("address").values_list("address", flat=True)
    return {"agents": [{"address": address} for address in addresses]}


def list_names(operator: Agent) -> list[dict[str, Any]]:
    """Lists every name in use for the operator, with the offline automatic ones and the forwards."""
    return [
        _describe(agent, operator)
        | {"forwards": [alias.address for alias in agent.aliases.all()], "seen_at": timestamp(agent.seen_at)}
        for agent in visible_to(operator).prefetch_related("aliases").order_by("address")
    ]


def _describe(other: Agent, viewer: Agent) -> dict[str, Any]:
    """Leaves out what the viewer may see of nobody, and gives None for what only this agent does not show."""
    described: dict[str, Any] = {"address": other.address}
    if may(viewer, Right.SEE_PRESENCE):
        described |= _presence(other) if sees_presence(viewer, other) else dict.fromkeys(_presence(other))
    if may(viewer, Right.SEE_DETAILS):
        described |= _details(other) if sees_details(viewer, other) else dict.fromkeys(_details(other))
    return {field: described[field] for field in _SHOWN if field in described}


def _presence(agent: Agent) -> dict[str, Any]:
    return {
        "status": agent.status,
        "attention": agent.attention or None,
        "detail": agent.detail or None,
        "since": timestamp(agent.since),
        "push": agent.push,
    }


def _details(agent: Agent) -> dict[str, Any]:
    return {
        "harness": agent.harness,
        "cwd": agent.cwd,
        "title": agent.title,
        "repo": agent.repo or None,
        "branch": agent.branch or None,
    }
