"""The other party to a contact or a block, as the agent that names it may know it."""

from mesh.ledger.routing import no_route, resolve
from mesh.models import Agent
from mesh.protocol.addresses import parse_address
from mesh.protocol.errors import invalid


def find_counterpart(agent: Agent, address: str) -> tuple[str, Agent | None]:
    """The full address as this agent may know it, and whoever has it."""
    typed = parse_address(address)
    if typed.is_room:
        raise invalid(f"{typed} is a room; give an agent's address.")
    other = resolve(agent, typed)
    if other == agent:
        raise invalid(f"{typed} is your own address; give another agent's.")
    if not other and typed.is_bare:
        raise no_route(agent, typed)
    return other.address if other and (typed.is_bare or not agent.is_guest) else str(typed), other


def addresses_of(agent: Agent) -> list[str]:
    return [agent.address, *agent.aliases.values_list("address", flat=True)]
