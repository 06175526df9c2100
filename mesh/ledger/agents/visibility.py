"""Who may write to whom."""

from collections.abc import Collection
from functools import cached_property

from django.db.models import Q, QuerySet

from mesh.ledger.db import row_cache
from mesh.models import Agent, Block, Contact
from mesh.protocol.errors import TransitError


class Relations:
    """The blocks and contacts between some senders and some recipients, each read once."""

    def __init__(self, senders: Collection[int], recipients: Collection[int]) -> None:
        self._keys = {*senders, *recipients}
        self._senders = set(senders)

    @classmethod
    def between(cls, first: Agent, second: Agent) -> "Relations":
        return cls([first.pk], [second.pk])

    def blocked(self, first: Agent, second: Agent) -> bool:
        return bool(self._blocks) and frozenset((first.pk, second.pk)) in self._blocks

    def are_contacts(self, first: Agent, second: Agent) -> bool:
        return frozenset((first.pk, second.pk)) in self._contacts

    def may_write(self, sender: Agent, recipient: Agent) -> bool:
        if sender.is_operator or recipient.is_operator or sender.id == recipient.id:
            return True
        if self.blocked(sender, recipient):
            return False
        return (sender.is_fleet and recipient.is_fleet) or self.are_contacts(sender, recipient)

    @cached_property
    def _blocks(self) -> set[frozenset[int | None]]:
        return {
            frozenset((each.blocker_id, each.blocked_id)) for each in row_cache.fetch(Block, "blocker_id", self._keys)
        }

    @cached_property
    def _contacts(self) -> set[frozenset[int]]:
        accepted = Contact.objects.filter(
            Q(requester__in=self._senders) | Q(addressee__in=self._senders), state=Contact.State.ACCEPTED
        )
        return set(map(frozenset, accepted.values_list("requester", "addressee")))


def across_a_block(agent: Agent) -> set[int]:
    """The agents that this one has blocked, or that have blocked it."""
    pairs = Block.objects.filter(Q(blocker=agent) | Q(blocked=agent)).values_list("blocker", "blocked")
    return {key for pair in pairs for key in pair if key and key != agent.pk}


def visible_to(viewer: Agent) -> QuerySet[Agent]:
    """The agents that `viewer` may learn of, apart from the operator."""
    agents = Agent.objects.current().exclude(kind=Agent.Kind.OPERATOR)
    if viewer.is_operator:
        return agents
    accepted = Contact.objects.filter(state=Contact.State.ACCEPTED)
    known = (
        Q(listed=True)
        | Q(pk__in=accepted.filter(requester=viewer).values("addressee"))
        | Q(pk__in=accepted.filter(addressee=viewer).values("requester"))
    )
    return agents.filter(known | Q(kind=Agent.Kind.FLEET) if viewer.is_fleet else known)


def listed_to(viewer: Agent) -> QuerySet[Agent]:
    """An automatically named agent is worth listing only while it is live. To a guest, that would tell too much."""
    agents = visible_to(viewer)
    return agents if viewer.is_guest else agents.exclude(named_by="auto", status=Agent.Status.OFFLINE)


def require_permission(agent: Agent, permission: str | None) -> None:
    if permission and agent.is_guest and permission not in agent.permissions:
        raise TransitError("forbidden", f"You lack the permission {permission}; ask the mesh's operator for it.")
