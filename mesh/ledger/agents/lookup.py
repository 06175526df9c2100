"""Finds the agent or room that an address means, through renames and take-overs."""

import difflib
from collections.abc import Collection

from mesh.ledger.agents.visibility import Right, listed_to, may, visible_to
from mesh.ledger.db import row_cache
from mesh.models import Agent, Alias, Room
from mesh.protocol.addresses import OPERATOR, Address, parse_address, parse_room
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.sockets.wire import OPERATOR_ID

_CANDIDATES_COMPARED = 2000


def operator() -> Agent:
    return Agent.objects.get(uid=OPERATOR_ID, host=None)


def newcomer() -> Agent:
    """Gives an unsaved fleet agent. It stands for a host that names no caller, which could make a new agent anyway."""
    return Agent(kind=Agent.Kind.FLEET)


def create_operator() -> None:
    Agent.objects.get_or_create(uid=OPERATOR_ID, host=None, defaults={"kind": Agent.Kind.OPERATOR, "address": OPERATOR})


def successor(agent: Agent) -> Agent:
    """Gives the agent that this one was merged into, or else the agent itself."""
    return agent.merged_into if agent.merged_into_id and agent.merged_into else agent


def own_pks(agent: Agent) -> list[int]:
    """Gives the pks of this agent and of those that were merged into it, whose history is its own."""
    return [agent.pk, *agent.merged.values_list("pk", flat=True)]


def addresses_of(agent: Agent) -> list[str]:
    """Gives the agent's address, and the former ones that forward to it."""
    return [agent.address, *agent.aliases.values_list("address", flat=True)]


def agents_at(addresses: Collection[str]) -> dict[str, Agent]:
    """Finds the agents that have, or once had, these full addresses."""
    found = {agent.address: agent for agent in row_cache.fetch(Agent, "address", addresses, retired_at=None)}
    if former := [address for address in addresses if address not in found]:
        aliases = Alias.objects.filter(address__in=former).select_related("agent")
        found |= {alias.address: alias.agent for alias in aliases}
    return found


def resolve(asker: Agent, address: Address) -> Agent | None:
    """Finds the agent that `asker` means. A bare name means a neighbour, or else the one visible agent of that name."""
    if not address.is_bare:
        return agents_at([str(address)]).get(str(address))
    neighbour = f"{address.name}@{asker.host_name}"
    if asker.host_id and may(asker, Right.SEE_FLEET) and (agent := agents_at([neighbour]).get(neighbour)):
        return agent
    namesakes = list(visible_to(asker).filter(address__startswith=f"{address.name}@").order_by("address")[:6])
    if len(namesakes) > 1:
        choices = ", ".join(agent.address for agent in namesakes)
        raise TransitError("no_route", f"Several agents are called {address}; write one of {choices}.")
    return namesakes[0] if namesakes else None


def find_agent(typed: str, asker: Agent | None = None) -> Agent:
    """Finds the agent that the operator means, or that `asker` does."""
    address = parse_address(typed)
    if address.is_room:
        raise invalid(f"{address} is a room; give an agent's address, such as name@host.")
    asker = asker or operator()
    if agent := resolve(asker, address):
        return agent
    raise no_route(asker, address)


def find_counterpart(agent: Agent, address: str) -> tuple[str, Agent | None]:
    """Finds the other party of a contact or a block. Gives the full address as `agent` may know it, and its holder."""
    typed = parse_address(address)
    if typed.is_room:
        raise invalid(f"{typed} is a room; give an agent's address.")
    other = resolve(agent, typed)
    if other == agent:
        raise invalid(f"{typed} is your own address; give another agent's.")
    if not other and typed.is_bare:
        raise no_route(agent, typed)
    if other and (typed.is_bare or may(agent, Right.SEE_FORWARDS)):
        return other.address, other
    return str(typed), other


def find_room(typed: str) -> Room:
    name = parse_room(typed)
    if room := Room.objects.current().filter(name=name).first():
        return room
    raise unknown_room(name)


def no_route(asker: Agent, address: Address) -> TransitError:
    """Makes the error for an unknown address. It suggests similar ones that `asker` may learn of."""
    rooms = Room.objects.current() if may(asker, Right.SEE_ROOMS) else Room.objects.none()
    if address.is_room:
        known = [room.address for room in rooms[:_CANDIDATES_COMPARED]]
    else:
        order = "-seen_at" if may(asker, Right.SEE_PRESENCE) else "address"
        known = list(listed_to(asker).order_by(order).values_list("address", flat=True)[:_CANDIDATES_COMPARED])
    if address.is_bare:  # The # of a room is easily left out.
        known += [room.address for room in rooms.filter(name=address.name)]
    by_name = {each: each.removeprefix("#").partition("@")[0] for each in known}
    near_names = difflib.get_close_matches(address.name, set(by_name.values()), n=5)
    near = [each for name in near_names for each in known if by_name[each] == name][:5]
    step = f"did you mean {' or '.join(near)}?" if near else "list them, and correct the address."
    return TransitError("no_route", f"There is no {'room' if address.is_room else 'agent'} {address}; {step}")


def unknown_room(name: str) -> TransitError:
    return TransitError("not_found", f"There is no room #{name}; list the rooms, or create it.")
