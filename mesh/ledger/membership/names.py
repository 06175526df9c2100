"""Names. A daemon names its own agents, also while the hub is away; in a conflict the hub wins."""

from django.db.models import QuerySet
from django.utils import timezone

from mesh.ledger.agents.callers import Caller
from mesh.ledger.agents.lookup import find_agent
from mesh.ledger.db import wakeups
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import dead_letters
from mesh.ledger.delivery.filing import append_to_inbox
from mesh.ledger.membership import blocks
from mesh.models import Agent, Alias, Block, Contact, Delivery, Host, Membership, Message
from mesh.protocol import addresses, wire
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_id
from mesh.protocol.text import label


@atomic
def apply_change(host_key: int, change: wire.Name) -> None:
    """Takes the next name change from a daemon's spool, once."""
    host = Host.objects.get(pk=host_key)
    if host.revoked_at or (host.spool == change.spool and change.id <= host.spool_position):
        return
    host.spool, host.spool_position = change.spool, change.id
    host.save(update_fields=["spool", "spool_position"])
    if not change.name:
        host.agents.filter(uid=change.agent_id).exclude(retired_at=None).update(overridden=False)
        return
    agent = assert_name(host, change.agent_id, change.name, change.named_by, change.kind)
    absorbed = host.agents.filter(uid=change.absorbs, retired_at=None).first() if change.absorbs else None
    if agent and absorbed and absorbed != agent:
        merge(absorbed, agent)


@atomic
def introduce(caller: Caller) -> Agent | None:
    """The agent behind a send that came ahead of any news of it, as it does to a hub restored from a backup."""
    host = Host.objects.filter(pk=caller.host or 0, revoked_at=None).first()
    return assert_name(host, caller.uid, caller.address.partition("@")[0]) if host else None


def assert_name(host: Host, uid: str | None, name: str, named_by: str = "", harness: str = "") -> Agent | None:
    """A daemon says that its agent has this name. Gives that agent, unless it is gone or the name is invalid."""
    if not addresses.NAME.fullmatch(name) or name in addresses.RESERVED_NAMES:
        return None
    address = f"{name}@{host.name}"
    holder = Agent.objects.current().filter(address=address).first()
    agent = host.agents.filter(uid=uid).first() if uid else holder
    if agent and agent.retired_at:
        if not agent.merged_into_id:
            _override(agent)
        return None
    if agent and agent.overridden and agent != holder:
        return agent

    if holder and holder != agent and holder.overridden:
        # The operator gave the name to `holder` before the daemon heard of it.
        agent = agent or _create(host, uid, _automatic_address(host, harness), "auto", harness)
        _override(agent)
        return agent
    if holder and holder != agent:
        agent = _adopt(holder, agent, uid)
    elif not agent:
        return _create(host, uid, address, named_by, harness)
    elif not holder:
        _move(agent, address)
    agent.overridden, agent.named_by = False, label(named_by)[:16] or agent.named_by
    agent.save(update_fields=["overridden", "named_by"])
    return agent


@atomic
def rename(typed: str, new_name: str) -> Agent:
    agent = _administrable(typed)
    address = f"{addresses.parse_name(new_name.strip().lower().removesuffix(f'@{agent.host_name}'))}@{agent.host_name}"
    if address == agent.address:
        return agent
    if Agent.objects.current().filter(address=address).exists():
        raise TransitError("name_taken", f"{address} exists; release it first, or choose another name.")
    agent.named_by = "operator"
    agent.save(update_fields=["named_by"])
    _move(agent, address)
    _override(agent)
    return agent


@atomic
def release(typed: str) -> Agent:
    agent = _administrable(typed)
    if agent.is_guest:
        raise TransitError("conflict", f"{agent} is a guest; use `transit agent revoke {agent.name}`.")
    if agent.status != Agent.Status.OFFLINE:
        raise TransitError("conflict", f"{agent} is live; end its session first, or rename it.")
    retire(agent, dead_letters.RELEASED)
    _override(agent)
    return agent


@atomic
def retire(agent: Agent, reason: str) -> None:
    """Frees the agent's address and forwards, and buries its open mail. Its history stays."""
    agent.retired_at, agent.status, agent.push, agent.token_hash = timezone.now(), Agent.Status.OFFLINE, False, None
    agent.save(update_fields=["retired_at", "status", "push", "token_hash"])
    for related in (agent.aliases, agent.memberships, agent.requests_made):
        related.all().delete()
    # To whoever asked, a request to an agent that has gone looks like one to any unknown address.
    agent.requests_received.exclude(state=Contact.State.ACCEPTED).update(addressee=None, shown=False)
    agent.requests_received.all().delete()
    dead_letters.bury(agent.deliveries.filter(open=True).values_list("pk", flat=True), reason)
    wakeups.announce(wakeups.AGENTS, [agent.pk])


def take_address(address: str) -> None:
    """An address stops forwarding once somebody has it."""
    Alias.objects.filter(address=address).delete()


def _administrable(typed: str) -> Agent:
    agent = find_agent(typed)
    if agent.is_operator:
        raise TransitError("reserved_name", f"{agent} is fixed; name another agent.")
    return agent


def _create(host: Host, uid: str | None, address: str, named_by: str, harness: str) -> Agent:
    take_address(address)
    agent = Agent.objects.create(
        host=host, uid=uid or new_id("ag"), address=address, named_by=label(named_by)[:16], harness=label(harness)[:32]
    )
    blocks.bind_blocks(agent)
    return agent


def _adopt(holder: Agent, agent: Agent | None, uid: str | None) -> Agent:
    """The daemon gave out a name without knowing who had it, having lost its spool. Its session becomes that agent."""
    if agent:
        agent.uid = new_id("ag")
        agent.save(update_fields=["uid"])
        merge(agent, holder)
    holder.uid = uid or holder.uid
    holder.save(update_fields=["uid"])
    return holder


def _move(agent: Agent, address: str) -> None:
    take_address(address)
    Alias.objects.create(address=agent.address, agent=agent)
    agent.address = address
    agent.save(update_fields=["address"])
    blocks.bind_blocks(agent)
    # Mail that is yet to be shown must name the sender so that its hint works, whoever takes the old name.
    Message.objects.filter(sender=agent, deliveries__open=True, deliveries__injections=0).update(from_address=address)
    wakeups.announce(wakeups.AGENTS, [agent.pk])


def _override(agent: Agent) -> None:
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
    wakeups.announce(wakeups.AGENTS, [former.pk, agent.pk])
    wakeups.announce(wakeups.HOSTS, [agent.host_id])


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
