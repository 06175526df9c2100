"""Keeps the ledger's record of a host's agents the same as its daemon's.

While a link lasts, the daemon sends each change. A new link opens with a census instead, since either side may have
gone back in time. The hub only says what differs; mesh/daemon/sessions/census.py has the rules that settle it.
"""

from collections import defaultdict

from django.utils import timezone

from mesh.ledger.agents.lookup import successor
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery.lifecycle import Reason
from mesh.ledger.membership import names
from mesh.models import Agent, Alias, Host
from mesh.protocol import addresses, limits
from mesh.protocol.sockets import wire
from mesh.protocol.text import label


@atomic
def apply_change(host_pk: int, change: wire.Name) -> None:
    """Takes the next change from a daemon's spool, once."""
    host = Host.objects.get(pk=host_pk)
    if host.revoked_at or (host.spool == change.spool and change.id <= host.spool_position):
        return
    host.spool = change.spool
    host.spool_position = change.id
    host.save(update_fields=["spool", "spool_position"])
    record = wire.AgentRecord(
        agent_id=change.agent_id,
        name=change.name or "",
        changed_at=change.changed_at,
        named_by=change.named_by,
        kind=change.kind,
        session_id=change.session_id,
        asked_name=change.asked_name,
        ended=not change.name,
    )
    absorbed = [wire.AgentRecord(change.absorbs, ended=True, absorbed_into=change.agent_id)] if change.absorbs else []
    _record(host, [record, *absorbed])


@atomic
def find_differences(host_pk: int, census: list[wire.AgentRecord]) -> list[wire.AgentRecord]:
    """Gives the ledger's record of each agent that the census lacks, lists wrongly, or lists though it has ended."""
    # The daemon drops the changes that it has not sent, and a spool that was rolled back counts from an earlier place.
    Host.objects.filter(pk=host_pk).update(spool_position=0)
    listed = {record.agent_id: (record.name, record.changed_at) for record in census}
    unknown = set(listed)
    aliases = defaultdict(list)
    for agent_pk, address in Alias.objects.filter(agent__host=host_pk).order_by("pk").values_list("agent", "address"):
        aliases[agent_pk].append(address.partition("@")[0])

    differences = []
    for agent in Agent.objects.filter(host=host_pk).select_related("merged_into").iterator():
        unknown.discard(agent.uid)
        expected = None if agent.retired_at else (agent.name, agent.changed_at)
        if listed.get(agent.uid) != expected:
            differences.append(_record_of(agent, aliases[agent.pk]))
    return differences + [wire.AgentRecord(uid) for uid in sorted(unknown)]


@atomic
def apply_corrections(host_pk: int, link: str, corrections: list[wire.AgentRecord]) -> None:
    if host := Host.objects.filter(pk=host_pk, link=link).first():
        _record(host, corrections)


def _record_of(agent: Agent, aliases: list[str]) -> wire.AgentRecord:
    return wire.AgentRecord(
        agent_id=agent.uid,
        name=agent.name,
        changed_at=agent.changed_at,
        named_by=agent.named_by,
        kind=agent.harness,
        cwd=agent.cwd,
        session_id=agent.session_id,
        asked_name=agent.asked_name,
        aliases=aliases[-limits.ALIASES_PER_AGENT :],
        ended=agent.retired_at is not None,
        absorbed_into=agent.merged_into.uid if agent.merged_into else None,
    )


def _record(host: Host, records: list[wire.AgentRecord]) -> None:
    current = [record for record in records if not record.ended]
    # Agents that have ended give up their names first, and are dealt with once their successors are there.
    ending = [(record, _vacate(host, record)) for record in records if record.ended]
    claims = [names.Claim(record.agent_id, record.name, record.named_by, record.kind) for record in current]
    for record, agent in zip(current, names.record_claims(host, claims), strict=True):
        if agent:
            _note_history(host, agent, record)
    for record, agent in ending:
        if agent:
            _end(host, agent, record)


def _vacate(host: Host, record: wire.AgentRecord) -> Agent | None:
    """Frees the name of an agent that has ended. Gives None if the ledger has nothing more to do about it."""
    agent = host.agents.filter(uid=record.agent_id).first()
    if not agent:
        if not addresses.is_agent_name(record.name):
            return None
        # The spool may still hold what it sent, which must go out in its successor's name.
        address = f"{record.name}@{host.name}"
        return Agent.objects.create(host=host, uid=record.agent_id, address=address, retired_at=timezone.now())
    was_current = not agent.retired_at
    agent.retired_at = agent.retired_at or timezone.now()
    agent.overridden = False
    agent.save(update_fields=["retired_at", "overridden"])
    return agent if was_current else None


def _end(host: Host, agent: Agent, record: wire.AgentRecord) -> None:
    heir = host.agents.filter(uid=record.absorbed_into).first() if record.absorbed_into else None
    if heir and not successor(heir).retired_at:
        names.merge(agent, successor(heir))
    else:
        names.retire(agent, Reason.FORGOTTEN if agent.named_by == Agent.NAMED_AUTOMATICALLY else Reason.RELEASED)


def _note_history(host: Host, agent: Agent, record: wire.AgentRecord) -> None:
    agent.changed_at = record.changed_at
    agent.session_id = label(record.session_id)
    agent.asked_name = label(record.asked_name)
    agent.harness = label(record.kind)[:32] or agent.harness
    agent.cwd = label(record.cwd) or agent.cwd
    agent.save(update_fields=["changed_at", "session_id", "asked_name", "harness", "cwd"])
    for alias in filter(addresses.is_agent_name, record.aliases):
        names.forward(f"{alias}@{host.name}", agent)
