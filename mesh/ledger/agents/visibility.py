"""The visibility policy: what an agent may learn of others, and do to them.

Each kind of agent has a row in `POLICIES`. A rule elsewhere asks for a right by name and never looks at the kind.
Whatever a row leaves out is denied, and a kind without a row gets nothing and shows nothing.
"""

from collections.abc import Collection
from enum import StrEnum, auto
from functools import cached_property
from typing import NamedTuple

from django.db.models import Q, QuerySet

from mesh.ledger.db import row_cache
from mesh.models import Agent, Block, Contact
from mesh.protocol.errors import TransitError
from mesh.protocol.tools import PERMISSIONS, Tool


class Right(StrEnum):
    """Something that an agent may learn or do."""

    SEE_CONTACTS = auto()  # Its directory holds its contacts, and the agents that chose to be listed.
    SEE_FLEET = auto()  # Its directory holds the fleet, and a bare name finds a neighbour on its own host.
    SEE_EVERYONE = auto()  # Its directory holds every agent.
    SEE_ADDRESSES = auto()  # It learns whether an address exists.
    SEE_FORWARDS = auto()  # It learns that two addresses lead to one agent, in its blocks and requests too.
    SEE_ROOMS = auto()  # It learns whether a room that it is not in exists.
    SEE_PRESENCE = auto()  # It learns who is live, busy, blocked or pushed to, even from the order of a list.
    SEE_DETAILS = auto()  # It learns an agent's harness, folder, title and branch, even from what a search matches.
    SEE_READ_STATE = auto()  # It learns whether its message was shown or read.
    SEE_RECIPIENTS = auto()  # It learns how many were told of its post.
    SEE_REJECTIONS = auto()  # It learns that its contact request was rejected.
    SEE_DEAD_LETTERS = auto()  # It gets a notice when its message is dead.

    CALL_TOOLS = auto()  # It may call the tools that the operator has granted it permission for.
    HOLD_EVERY_PERMISSION = auto()
    CALL_FLEET_TOOLS = auto()
    WRITE_TO_CONTACTS = auto()  # It may write to its contacts, to itself and to the operator.
    WRITE_TO_FLEET = auto()
    WRITE_TO_ANYONE = auto()  # No block stops it either.
    SKIP_HUB_RATE_LIMIT = auto()
    SKIP_LOOP_GUARD = auto()  # This covers the answers to it as well.
    JOIN_OPEN_ROOMS = auto()
    USE_ANY_ROOM = auto()  # It reads and posts without being a member, and joins without an invitation.
    FETCH_ANY_ATTACHMENT = auto()
    DECIDE_ANY_REQUEST = auto()  # It accepts and rejects contact requests for other agents.


class Exposure(StrEnum):
    """Something that others may learn of an agent or do to it, if they have the right."""

    DIRECTORY = auto()  # It may appear in a directory.
    PRESENCE = auto()
    DETAILS = auto()
    READ_STATE = auto()
    TO_FLEET = auto()  # The fleet finds it and writes to it without being its contact.
    TO_EVERYONE = auto()  # Everybody writes to it, so it is nobody's contact and cannot be blocked.
    WITHDRAWAL = auto()  # A sender may take back what its session has not been given.
    RENAME = auto()
    RELEASE = auto()


class Policy(NamedTuple):
    rights: Collection[Right] = ()
    exposures: Collection[Exposure] = ()


_GUEST_RIGHTS = {Right.SEE_CONTACTS, Right.CALL_TOOLS, Right.WRITE_TO_CONTACTS}
_FLEET_RIGHTS = _GUEST_RIGHTS | {
    Right.SEE_FLEET,
    Right.SEE_ADDRESSES,
    Right.SEE_FORWARDS,
    Right.SEE_ROOMS,
    Right.SEE_PRESENCE,
    Right.SEE_DETAILS,
    Right.SEE_READ_STATE,
    Right.SEE_RECIPIENTS,
    Right.SEE_REJECTIONS,
    Right.SEE_DEAD_LETTERS,
    Right.HOLD_EVERY_PERMISSION,
    Right.CALL_FLEET_TOOLS,
    Right.WRITE_TO_FLEET,
    Right.SKIP_HUB_RATE_LIMIT,  # Its daemon limits its rate, before a send is spooled.
    Right.JOIN_OPEN_ROOMS,
}
_OPERATOR_RIGHTS = _FLEET_RIGHTS | {
    Right.SEE_EVERYONE,
    Right.WRITE_TO_ANYONE,
    Right.SKIP_LOOP_GUARD,
    Right.USE_ANY_ROOM,
    Right.FETCH_ANY_ATTACHMENT,
    Right.DECIDE_ANY_REQUEST,
}

POLICIES: dict[str, Policy] = {
    Agent.Kind.GUEST: Policy(_GUEST_RIGHTS, {Exposure.DIRECTORY, Exposure.RENAME}),
    Agent.Kind.FLEET: Policy(
        _FLEET_RIGHTS,
        {
            Exposure.DIRECTORY,
            Exposure.PRESENCE,
            Exposure.DETAILS,
            Exposure.READ_STATE,
            Exposure.TO_FLEET,
            Exposure.WITHDRAWAL,
            Exposure.RENAME,
            Exposure.RELEASE,
        },
    ),
    Agent.Kind.OPERATOR: Policy(_OPERATOR_RIGHTS, {Exposure.READ_STATE, Exposure.TO_EVERYONE}),
}
_NOTHING = Policy()


def may(agent: Agent, right: Right) -> bool:
    return right in POLICIES.get(agent.kind, _NOTHING).rights


def exposes(agent: Agent, exposure: Exposure) -> bool:
    return exposure in POLICIES.get(agent.kind, _NOTHING).exposures


def sees_presence(viewer: Agent, other: Agent) -> bool:
    return may(viewer, Right.SEE_PRESENCE) and exposes(other, Exposure.PRESENCE)


def sees_details(viewer: Agent, other: Agent) -> bool:
    return may(viewer, Right.SEE_DETAILS) and exposes(other, Exposure.DETAILS)


def sees_read_state(sender: Agent, recipient: Agent) -> bool:
    return may(sender, Right.SEE_READ_STATE) and exposes(recipient, Exposure.READ_STATE)


def permissions_of(agent: Agent) -> list[str]:
    if may(agent, Right.HOLD_EVERY_PERMISSION):
        return list(PERMISSIONS)
    return agent.permissions if may(agent, Right.CALL_TOOLS) else []


def require_permission(agent: Agent, permission: str) -> None:
    if permission not in permissions_of(agent):
        raise TransitError("forbidden", f"You lack the permission {permission}; ask the mesh's operator for it.")


def require_tool(agent: Agent, tool: Tool) -> None:
    """Raises `forbidden` unless the agent may call this tool."""
    if not may(agent, Right.CALL_TOOLS):
        raise TransitError("forbidden", f"An agent of the kind {agent.kind} may call no tool; ask the mesh's operator.")
    if tool.fleet_only and not may(agent, Right.CALL_FLEET_TOOLS):
        raise TransitError("forbidden", f"{tool.name} is for agents on an enrolled host; ask the mesh's operator.")
    if tool.permission:
        require_permission(agent, tool.permission)


def visible_to(viewer: Agent) -> QuerySet[Agent]:
    """Gives the agents that `viewer` may learn of. The operator, whom everybody knows, is not among them."""
    agents = Agent.objects.current().filter(_exposing(Exposure.DIRECTORY))
    if may(viewer, Right.SEE_EVERYONE):
        return agents
    known = Q(pk__in=[])
    if may(viewer, Right.SEE_CONTACTS):
        known |= Q(listed=True)
    if may(viewer, Right.SEE_CONTACTS) and viewer.pk:
        known |= Q(pk__in=Contact.objects.accepted().filter(requester=viewer).values("addressee"))
        known |= Q(pk__in=Contact.objects.accepted().filter(addressee=viewer).values("requester"))
    if may(viewer, Right.SEE_FLEET):
        known |= _exposing(Exposure.TO_FLEET)
    return agents.filter(known)


def listed_to(viewer: Agent) -> QuerySet[Agent]:
    """Gives the visible agents that are worth listing.

    An automatically named agent is left out while it is offline, but only for a viewer who may learn that it is.
    """
    agents = visible_to(viewer)
    if may(viewer, Right.SEE_PRESENCE):
        return agents.exclude(named_by=Agent.NAMED_AUTOMATICALLY, status=Agent.Status.OFFLINE)
    return agents


def listed_publicly() -> QuerySet[Agent]:
    """Gives the agents that chose to be found by anybody at all."""
    return Agent.objects.current().filter(_exposing(Exposure.DIRECTORY), listed=True)


def across_a_block(agent: Agent) -> set[int]:
    """Gives the pks of the agents that this one has blocked, or that have blocked it."""
    pairs = Block.objects.filter(Q(blocker=agent) | Q(blocked=agent)).values_list("blocker", "blocked")
    return {pk for pair in pairs for pk in pair if pk and pk != agent.pk}


class Relations:
    """Says who may write to whom among some senders and recipients. It reads their blocks and contacts once."""

    def __init__(self, sender_pks: Collection[int], recipient_pks: Collection[int]) -> None:
        self._sender_pks = set(sender_pks)
        self._all_pks = {*sender_pks, *recipient_pks}

    @classmethod
    def between(cls, first: Agent, second: Agent) -> "Relations":
        return cls([first.pk], [second.pk])

    def blocked(self, first: Agent, second: Agent) -> bool:
        return bool(self._blocks) and frozenset((first.pk, second.pk)) in self._blocks

    def are_contacts(self, first: Agent, second: Agent) -> bool:
        return frozenset((first.pk, second.pk)) in self._contacts

    def may_write(self, sender: Agent, recipient: Agent) -> bool:
        if may(sender, Right.WRITE_TO_ANYONE):
            return True
        if not may(sender, Right.WRITE_TO_CONTACTS):
            return False
        if sender.id == recipient.id or exposes(recipient, Exposure.TO_EVERYONE):
            return True
        if self.blocked(sender, recipient):
            return False
        within_fleet = may(sender, Right.WRITE_TO_FLEET) and exposes(recipient, Exposure.TO_FLEET)
        return within_fleet or self.are_contacts(sender, recipient)

    @cached_property
    def _blocks(self) -> set[frozenset[int | None]]:
        blocks = row_cache.fetch(Block, "blocker_id", self._all_pks)
        return {frozenset((block.blocker_id, block.blocked_id)) for block in blocks}

    @cached_property
    def _contacts(self) -> set[frozenset[int]]:
        of_senders = Q(requester__in=self._sender_pks) | Q(addressee__in=self._sender_pks)
        return set(map(frozenset, Contact.objects.accepted().filter(of_senders).values_list("requester", "addressee")))


def _exposing(exposure: Exposure) -> Q:
    return Q(kind__in=[kind for kind, policy in POLICIES.items() if exposure in policy.exposures])
