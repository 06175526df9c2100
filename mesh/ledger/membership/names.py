"""Gives agents their names, and renames, retires and merges them.

A daemon names its own agents, also while the hub is away; in a conflict with the operator, the operator wins. When a
session takes over a name that has an inbox, its former agent is merged into the holder of that name.
"""

from typing import NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from mesh.ledger.agents.callers import Caller
from mesh.ledger.agents.lookup import find_agent
from mesh.ledger.agents.visibility import Exposure, exposes
from mesh.ledger.db import wakeups
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import dead_letters, due, lifecycle, overlaps, requests
from mesh.ledger.delivery.filing import move_to_inbox
from mesh.ledger.delivery.lifecycle import Reason
from mesh.ledger.membership import blocks
from mesh.models import Agent, Alias, Block, Contact, Host, Membership, Message
from mesh.protocol import addresses
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_id
from mesh.protocol.text import label


class Claim(NamedTuple):
    """A daemon's word that its agent has this name."""

    uid: str | None
    name: str
    named_by: str = ""
    harness: str = ""


@atomic
def introduce(caller: Caller) -> Agent | None:
    """Records the agent behind a send that came before any news of it, as happens after a restore from a backup."""
    host = Host.objects.current().filter(pk=caller.host_pk or 0).first()
    return record_claims(host, [Claim(caller.uid, caller.address.partition("@")[0])])[0] if host else None


def record_claims(host: Host, claims: list[Claim], are_live: bool = False) -> list[Agent | None]:
    """Records names that hold together, and gives each claim's agent: None if it is released or the name is invalid.

    A name that the ledger has for another agent is not given away. But with `are_live`, a claimant takes over from a
    holder that is offline: its daemon has lost the spool that knew the holder, and takes no census.
    """
    claimed = {f"{claim.name}@{host.name}" for claim in claims}
    wanted = {claim.uid: claim.name for claim in claims if claim.uid}
    stopgaps = []
    # Names may go round in a circle, so an agent whose name another claims leaves it first.
    for agent in host.agents.current().filter(address__in=claimed, overridden=False):
        if wanted.get(agent.uid, agent.name) != agent.name:
            agent.address = _automatic_address(host, agent.harness)
            agent.save(update_fields=["address"])
            stopgaps.append(agent.address)
    agents = [_record_claim(host, claim, are_live) for claim in claims]
    Alias.objects.filter(address__in=stopgaps).delete()
    return agents


@atomic
def rename(typed: str, new_name: str) -> Agent:
    """Renames an agent on the operator's word. Its old address forwards."""
    agent = _administrable(typed)
    address = f"{addresses.parse_name(new_name.strip().lower().removesuffix(f'@{agent.host_name}'))}@{agent.host_name}"
    if address == agent.address:
        return agent
    if Agent.objects.current().filter(address=address).exists():
        raise TransitError("name_taken", f"{address} exists; release it first, or choose another name.")
    agent.named_by = "operator"
    agent.save(update_fields=["named_by"])
    _change_address(agent, address)
    _override(agent)
    return agent


@atomic
def release(typed: str) -> Agent:
    """Retires an offline agent on the operator's word, so that its name is free."""
    agent = _administrable(typed)
    if not exposes(agent, Exposure.RELEASE):
        raise TransitError("conflict", f"{agent} is a guest; use `transit agent revoke {agent.name}`.")
    if agent.status != Agent.Status.OFFLINE:
        raise TransitError("conflict", f"{agent} is live; end its session first, or rename it.")
    retire(agent, Reason.RELEASED)
    _override(agent)
    return agent


@atomic
def retire(agent: Agent, reason: Reason) -> None:
    """Frees the agent's address and forwards, and makes dead letters of its open mail. Its history stays."""
    agent.retired_at = timezone.now()
    agent.token_hash = None
    agent.save(update_fields=["retired_at", "token_hash"])
    _set_offline(agent)
    for related in (agent.aliases, agent.memberships, agent.requests_made, agent.consents):
        related.all().delete()
    # To whoever asked, a request to an agent that has gone looks like one to any unknown address.
    agent.requests_received.exclude(state=Contact.State.ACCEPTED).update(addressee=None, shown=False)
    agent.requests_received.all().delete()
    dead_letters.give_up(agent.deliveries.all(), reason)
    requests.cancel(agent.requests_sent.all(), "its sender has gone")
    wakeups.announce(wakeups.AGENTS, [agent.pk])


@atomic
def merge(former: Agent, agent: Agent) -> None:
    """Gives `agent` what was still in play for `former`, which is retired. Its closed entries stay readable."""
    _move_open_deliveries(former, agent)
    _hand_over(Membership.objects.all(), "agent", "room", former, agent)
    for relation, one_end, other_end in ((Contact, "requester", "addressee"), (Block, "blocker", "blocked")):
        relation.objects.filter(**{f"{one_end}__in": [former, agent], f"{other_end}__in": [former, agent]}).delete()
        _hand_over(relation.objects.all(), one_end, other_end, former, agent)
        _hand_over(relation.objects.all(), other_end, one_end, former, agent)
    _hand_over_keys(former, agent)
    requests.hand_over(former, agent)
    overlaps.hand_over(former, agent)
    former.integrations.update(target_agent=agent)
    former.wakes.update(agent=agent)
    former.aliases.update(agent=agent)
    former.merged.update(merged_into=agent)

    former.retired_at = timezone.now()
    former.merged_into = agent
    former.overridden = False
    former.save(update_fields=["retired_at", "merged_into", "overridden"])
    _set_offline(former)
    forward(former.address, agent)
    due.tell_of_missed_posts(agent)
    wakeups.announce(wakeups.AGENTS, [former.pk, agent.pk])
    wakeups.announce(wakeups.HOSTS, [agent.host_id])


def forward(address: str, agent: Agent) -> None:
    """Has an address lead to the agent, unless somebody has it."""
    if not Agent.objects.current().filter(address=address).exists():
        Alias.objects.update_or_create(address=address, defaults={"agent": agent})


def take_address(address: str) -> None:
    """Ends the forward of an address, which an agent is about to have."""
    Alias.objects.filter(address=address).delete()


def _set_offline(agent: Agent) -> None:
    Agent.objects.filter(pk=agent.pk).set_offline()
    agent.refresh_from_db(fields=Agent.PRESENCE_FIELDS)


def _administrable(typed: str) -> Agent:
    agent = find_agent(typed)
    if not exposes(agent, Exposure.RENAME):
        raise TransitError("reserved_name", f"{agent} is fixed; name another agent.")
    return agent


def _record_claim(host: Host, claim: Claim, is_live: bool) -> Agent | None:
    if not addresses.is_agent_name(claim.name):
        return None
    address = f"{claim.name}@{host.name}"
    holder = Agent.objects.current().filter(address=address).first()
    agent = host.agents.filter(uid=claim.uid).first() if claim.uid else holder
    if agent and agent.retired_at and not agent.merged_into_id:
        _override(agent)
        return None
    if agent and agent.retired_at:
        _revive(agent, _automatic_address(host, claim.harness) if holder else address)
        holder = holder or agent
    if agent and agent.overridden and agent != holder:
        forward(address, agent)  # The operator's name holds, but the agent may have given this one out.
        return agent

    if holder and holder != agent:
        if holder.overridden or not is_live or holder.status != Agent.Status.OFFLINE:
            stopgap = _automatic_address(host, claim.harness)
            agent = agent or _create(host, claim.uid, stopgap, Agent.NAMED_AUTOMATICALLY, claim.harness)
            if holder.overridden:  # The operator gave the name to `holder` before the daemon heard of it.
                _override(agent)
            return agent
        agent = _adopt(holder, agent, claim.uid)
    elif not agent:
        return _create(host, claim.uid, address, claim.named_by, claim.harness)
    elif not holder:
        _change_address(agent, address)
    agent.overridden = False
    agent.named_by = label(claim.named_by)[:16] or agent.named_by
    agent.save(update_fields=["overridden", "named_by"])
    return agent


def _revive(agent: Agent, address: str) -> None:
    """Parts an agent from the one that absorbed it. A host that was rolled back has a live session for each."""
    take_address(address)
    agent.address = address
    agent.retired_at = agent.merged_into = None
    agent.save(update_fields=["address", "retired_at", "merged_into"])
    blocks.bind_blocks(agent)


def _create(host: Host, uid: str | None, address: str, named_by: str, harness: str) -> Agent:
    take_address(address)
    agent = Agent.objects.create(
        host=host, uid=uid or new_id("ag"), address=address, named_by=label(named_by)[:16], harness=label(harness)[:32]
    )
    blocks.bind_blocks(agent)
    return agent


def _adopt(holder: Agent, agent: Agent | None, uid: str | None) -> Agent:
    """Makes a session the holder of its name. Its daemon had lost its spool, and thought that name free."""
    if agent:
        agent.uid = new_id("ag")
        agent.save(update_fields=["uid"])
        merge(agent, holder)
    holder.uid = uid or holder.uid
    holder.save(update_fields=["uid"])
    return holder


def _change_address(agent: Agent, address: str) -> None:
    take_address(address)
    Alias.objects.create(address=agent.address, agent=agent)
    agent.address = address
    agent.save(update_fields=["address"])
    blocks.bind_blocks(agent)
    # Mail that is yet to be shown must name the sender so that its hint works, whoever takes the old name.
    Message.objects.filter(sender=agent, deliveries__open=True, deliveries__injections=0).update(from_address=address)
    wakeups.announce(wakeups.AGENTS, [agent.pk])


def _override(agent: Agent) -> None:
    """Has the agent's daemon told that the hub changed or ended its name."""
    if agent.host_id:
        agent.overridden = True
        agent.save(update_fields=["overridden"])
        wakeups.announce(wakeups.HOSTS, [agent.host_id])


def _automatic_address(host: Host, harness: str) -> str:
    prefix = harness[:24] if addresses.NAME.fullmatch(harness) else "agent"
    name = addresses.automatic_name(
        prefix, lambda name: Agent.objects.current().filter(address=f"{name}@{host}").exists()
    )
    return f"{name}@{host}"


def _move_open_deliveries(former: Agent, agent: Agent) -> None:
    still_open = former.deliveries.filter(open=True).order_by("seq")
    lifecycle.mark_handled(still_open.filter(message__deliveries__agent=agent))  # Both got these from a room.
    move_to_inbox(agent, list(still_open))


def _hand_over_keys(former: Agent, agent: Agent) -> None:
    """Moves the idempotency keys, so that a retry after the take-over still finds its first send."""
    keyed = Message.objects.filter(key__isnull=False)
    keyed.filter(sender=former).exclude(key__in=keyed.filter(sender=agent).values("key")).update(sender=agent)


def _hand_over(rows: QuerySet, own_end: str, other_end: str, former: Agent, agent: Agent) -> None:
    """Points the former agent's rows at `agent`, and deletes those that `agent` has already."""
    already = list(rows.filter(**{own_end: agent, f"{other_end}__isnull": False}).values_list(other_end, flat=True))
    rows.filter(**{own_end: former, f"{other_end}__in": already}).delete()
    rows.filter(**{own_end: former}).update(**{own_end: agent})
