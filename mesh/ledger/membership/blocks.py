"""Blocks and unblocks addresses. `visibility.Relations` says what a block stops."""

from typing import Any

from django.db.models import Q, QuerySet

from mesh.ledger.agents.callers import tool_handler
from mesh.ledger.agents.lookup import addresses_of, find_counterpart, no_route
from mesh.ledger.agents.visibility import Exposure, Right, exposes, may, visible_to
from mesh.ledger.db import wakeups
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import requests
from mesh.models import Agent, Block
from mesh.protocol.addresses import Address, parse_address
from mesh.protocol.errors import TransitError, invalid

_BLOCKS_PER_AGENT = 1000


@tool_handler
@atomic
def block_contact(agent: Agent, address: str) -> dict[str, Any]:
    wanted, other = find_counterpart(agent, address)
    if other and exposes(other, Exposure.TO_EVERYONE):
        raise TransitError("forbidden", f"{other} cannot be blocked; tell your human instead.")
    if not other and may(agent, Right.SEE_ADDRESSES):
        raise no_route(agent, parse_address(wanted))
    is_blocked = other is not None and agent.blocks_made.filter(blocked=other).exists()
    is_listed = is_blocked if may(agent, Right.SEE_FORWARDS) else agent.blocks_made.filter(address=wanted).exists()
    if not is_listed and agent.blocks_made.count() >= _BLOCKS_PER_AGENT:
        raise invalid(f"You have blocked {_BLOCKS_PER_AGENT:,} addresses, the most there can be; unblock some.")
    if not is_listed or (other and not is_blocked):
        Block.objects.create(blocker=agent, blocked=None if is_blocked else other, address=wanted)
        wakeups.announce(wakeups.HOSTS, [agent.host_id])
    if other:
        requests.cancel_across_a_block(agent, other)
    return {"address": wanted}


@tool_handler
@atomic
def unblock_contact(agent: Agent, address: str) -> dict[str, Any]:
    wanted, other = find_counterpart(agent, address)
    _own_blocks(agent, wanted, other).delete()
    if other:
        bind_blocks(other)
    wakeups.announce(wakeups.HOSTS, [agent.host_id])
    return {"address": wanted}


def has_blocked(agent: Agent, address: Address) -> bool:
    """Says whether `unblock_contact` would lift a block. A guest thus learns nothing of who has the address."""
    try:
        return _own_blocks(agent, *find_counterpart(agent, str(address))).exists()
    except TransitError:  # Nobody can block that address.
        return False


def _own_blocks(agent: Agent, wanted: str, other: Agent | None) -> QuerySet[Block]:
    meant = Q(address=wanted)
    if other and may(agent, Right.SEE_FORWARDS):
        meant = Q(blocked=other) | Q(address=wanted, blocked__retired_at__isnull=False)
    elif other and visible_to(agent).filter(pk=other.pk).exists():
        # For a stranger, finding the block under its other addresses would show that they are one agent.
        meant |= Q(blocked=other)
    return agent.blocks_made.filter(meant)


@atomic
def bind_blocks(agent: Agent) -> None:
    """Applies to this agent the blocks that were put on its addresses while nobody had them."""
    waiting = Block.objects.filter(blocked=None, address__in=addresses_of(agent)).exclude(blocker=agent)
    for block in waiting:
        if not Block.objects.filter(blocker=block.blocker_id, blocked=agent).exists():
            waiting.filter(pk=block.pk).update(blocked=agent)
            requests.cancel_across_a_block(block.blocker, agent)
