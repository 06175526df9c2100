"""From what somebody typed to the agent or room that it means."""

import difflib
from collections.abc import Collection

from mesh.ledger.agents.visibility import listed_to, visible_to
from mesh.ledger.db import row_cache
from mesh.models import Agent, Alias, Room
from mesh.protocol.addresses import OPERATOR, Address, parse_address, parse_room
from mesh.protocol.errors import TransitError, invalid
from mesh.protocol.wire import OPERATOR_ID

_CANDIDATES_COMPARED = 2000


def operator() -> Agent:
    return Agent.objects.get(uid=OPERATOR_ID, host=None)


def create_operator() -> None:
    Agent.objects.get_or_create(uid=OPERATOR_ID, host=None, defaults={"kind": "operator", "address": OPERATOR})


def successor(agent: Agent) -> Agent:
    """The agent itself, or the one that it became."""
    return agent.merged_into if agent.merged_into_id and agent.merged_into else agent


def agents_at(addresses: Collection[str]) -> dict[str, Agent]:
    """The agents that have, or once had, these full addresses."""
    found = {agent.address: agent for agent in row_cache.fetch(Agent, "address", addresses, retired_at=None)}
    if former := [address for address in addresses if address not in found]:
        found |= {a.address: a.agent for a in Alias.objects.filter(address__in=former).select_related("agent")}
    return found


def resolve(asker: Agent, address: Address) -> Agent | None:
    if not address.is_bare:
        return agents_at([str(address)]).get(str(address))
    neighbour = f"{address.name}@{asker.host_name}"
    if asker.is_fleet and (agent := agents_at([neighbour]).get(neighbour)):
        return agent
    namesakes = list(visible_to(asker).filter(address__startswith=f"{address.name}@").order_by("address")[:6])
    if len(namesakes) > 1:
        choices = ", ".join(agent.address for agent in namesakes)
        raise TransitError("no_route", f"Several agents are called {address}; write one of {choices}.")
    return namesakes[0] if namesakes else None


def no_route(asker: Agent, address: Address) -> TransitError:
    if address.is_room:
        known = [room.address for room in Room.objects.current()[:_CANDIDATES_COMPARED]]
    else:
        order = "address" if asker.is_guest else "-seen_at"  # to a guest, the order must not tell who was online
        known = list(listed_to(asker).order_by(order).values_list("address", flat=True)[:_CANDIDATES_COMPARED])
    if address.is_bare and not asker.is_guest:  # the # of a room is easily left out
        known += [room.address for room in Room.objects.current().filter(name=address.name)]
    by_name = {each: each.removeprefix("#").partition("@")[0] for each in known}
    near_names = difflib.get_close_matches(address.name, set(by_name.values()), n=5)
    near = [each for name in near_names for each in known if by_name[each] == name][:5]
    step = f"did you mean {' or '.join(near)}?" if near else "list them, and correct the address."
    return TransitError("no_route", f"There is no {'room' if address.is_room else 'agent'} {address}; {step}")


def find_agent(typed: str) -> Agent:
    """The agent that the operator means."""
    address = parse_address(typed)
    if address.is_room:
        raise invalid(f"{address} is a room; give an agent's address, such as name@host.")
    asker = operator()
    if agent := resolve(asker, address):
        return agent
    raise no_route(asker, address)


def find_room(typed: str) -> Room:
    name = parse_room(typed)
    if room := Room.objects.current().filter(name=name).first():
        return room
    raise unknown_room(name)


def unknown_room(name: str) -> TransitError:
    return TransitError("not_found", f"There is no room #{name}; list the rooms, or create it.")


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


def selves_of(agent: Agent) -> list[int]:
    """The keys of this agent and of those that became it, whose history is its own."""
    return [agent.pk, *agent.merged.values_list("pk", flat=True)]
