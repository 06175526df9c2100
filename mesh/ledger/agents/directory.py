"""Who is in the mesh."""

from typing import Any

from django.db.models import Case, Q, When

from mesh.ledger.agents.callers import tool_handler
from mesh.ledger.agents.visibility import listed_to, visible_to
from mesh.models import Agent
from mesh.protocol import limits
from mesh.protocol.ids import timestamp


@tool_handler
def whoami(agent: Agent) -> dict[str, Any]:
    """For callers without a daemon: a fleet agent's daemon answers for it."""
    return {
        "address": agent.address,
        "host": agent.host_name,
        "kind": agent.kind,
        "connected": True,
        "adapter": None,
        "permissions": agent.permissions,
    }


@tool_handler
def list_agents(agent: Agent, host: str | None = None, query: str | None = None) -> dict[str, Any]:
    agents = listed_to(agent)
    if host:
        agents = agents.filter(address__endswith=f"@{host.removeprefix('@')}")
    # A guest must learn nothing of others from what matches, or from the order.
    searched = ("address",) if agent.is_guest else ("address", "harness", "cwd", "title")
    for word in (query or "").split()[:16]:
        agents = agents.filter(Q(*((f"{field}__icontains", word) for field in searched), _connector=Q.OR))
    order: list[Any] = [] if agent.is_guest else [Case(When(status=Agent.Status.OFFLINE, then=1), default=0)]
    found = list(agents.order_by(*order, "address")[: limits.LISTED_AGENTS + 1])
    shown = [_describe(other, agent) for other in found[: limits.LISTED_AGENTS]]
    return {"agents": shown} | ({"more": True} if len(found) > len(shown) else {})


def public_directory() -> dict[str, Any]:
    """Those who chose to be found, for anybody at all."""
    addresses = Agent.objects.current().filter(listed=True).order_by("address").values_list("address", flat=True)
    return {"agents": [{"address": address} for address in addresses]}


def list_names(operator: Agent) -> list[dict[str, Any]]:
    """Every name in use, for the operator: offline automatic ones and forwards too."""
    return [
        _describe(agent, operator)
        | {"forwards": [alias.address for alias in agent.aliases.all()], "seen_at": timestamp(agent.seen_at)}
        for agent in visible_to(operator).prefetch_related("aliases").order_by("address")
    ]


def _describe(other: Agent, viewer: Agent) -> dict[str, Any]:
    if viewer.is_guest:
        return {"address": other.address}
    if other.is_guest:
        return {"address": other.address, "harness": None, "status": None, "cwd": None, "title": None}
    return {field: getattr(other, field) for field in ("address", "harness", "status", "cwd", "title")}
