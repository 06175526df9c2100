"""A session takes the name of an offline agent and becomes it: that is how a role outlives a session."""

from django.db.models import QuerySet
from django.utils import timezone

from mesh.ledger import changes, dead_letters
from mesh.ledger.entries import append_to_inbox
from mesh.ledger.transactions import atomic
from mesh.models import Agent, Alias, Block, Contact, Delivery, Membership, Message


@atomic
def merge(former: Agent, agent: Agent) -> None:
    """Gives `agent` what was still in play for `former`, which is retired. Its closed entries stay readable."""
    _move_open_entries(former, agent)
    _hand_over(Membership.objects.all(), "agent", "room", former, agent)
    for relation, one_end, other_end in ((Contact, "requester", "addressee"), (Block, "blocker", "blocked")):
        relation.objects.filter(**{f"{one_end}__in": [former, agent], f"{other_end}__in": [former, agent]}).delete()
        _hand_over(relation.objects.all(), one_end, other_end, former, agent)
        _hand_over(relation.objects.all(), other_end, one_end, former, agent)
    _hand_over_keys(former, agent)
    former.integrations.update(target_agent=agent)
    former.aliases.update(agent=agent)
    former.merged.update(merged_into=agent)

    former.retired_at, former.merged_into = timezone.now(), agent
    former.status, former.push, former.overridden = Agent.Status.OFFLINE, False, False
    former.save(update_fields=["retired_at", "merged_into", "status", "push", "overridden"])
    Alias.objects.create(address=former.address, agent=agent)
    changes.announce(changes.AGENTS, [former.pk, agent.pk])
    changes.announce(changes.HOSTS, [agent.host_id])


def selves_of(agent: Agent) -> list[int]:
    """The keys of this agent and of those that became it, whose history is its own."""
    return [agent.pk, *agent.merged.values_list("pk", flat=True)]


def _move_open_entries(former: Agent, agent: Agent) -> None:
    still_open = former.deliveries.filter(open=True).order_by("seq")
    shared = still_open.filter(message__deliveries__agent=agent)  # room posts that both have
    dead_letters.close(list(shared), Delivery.State.HANDLED)
    append_to_inbox(agent, list(still_open))


def _hand_over_keys(former: Agent, agent: Agent) -> None:
    """A retry after the takeover must still find its first send."""
    keyed = Message.objects.filter(key__isnull=False)
    keyed.filter(sender=former).exclude(key__in=keyed.filter(sender=agent).values("key")).update(sender=agent)


def _hand_over(rows: QuerySet, own_end: str, other_end: str, former: Agent, agent: Agent) -> None:
    already = list(rows.filter(**{own_end: agent, f"{other_end}__isnull": False}).values_list(other_end, flat=True))
    rows.filter(**{own_end: former, f"{other_end}__in": already}).delete()
    rows.filter(**{own_end: former}).update(**{own_end: agent})
