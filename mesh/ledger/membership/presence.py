"""Records which hosts are connected, and which of their agents are live."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.db.models import F, QuerySet
from django.utils import timezone

from mesh.ledger.agents.callers import Caller, find_callers
from mesh.ledger.db import fast_sql, row_cache, wakeups
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import due, overlaps
from mesh.ledger.membership import names
from mesh.models import Agent, Block, Delivery, Host, HostCall
from mesh.protocol import limits
from mesh.protocol.presence import BLOCKED, read_attention
from mesh.protocol.sockets import wire
from mesh.protocol.text import label

LEASE_SECONDS = 3 * limits.PING_SECONDS
_TITLE_CODE_POINTS = 200
_REPORTED_AS_BUSY = ("busy", "working", BLOCKED)
_ROSTER_DELAY_SECONDS = 1
_SESSION_FIELDS = ("session_ended", "started", "harness", "cwd", "title", "repo", "branch")


@atomic
def link_up(
    host_pk: int, link: str, daemon_version: str, features: Collection[str] = (), spawning: wire.Spawning | None = None
) -> None:
    """Records that a daemon has connected, which ends any earlier link of its host."""
    host = Host.objects.current().filter(pk=host_pk)
    _cut(Host.objects.filter(pk=host_pk))
    known = " ".join(feature for feature in wire.FEATURES if feature in features)
    version = label(daemon_version)[:80]
    offer = {"folders": _labels(spawning.folders), "harnesses": _labels(spawning.harnesses)} if spawning else None
    host.update(link=link, told_at=None, seen_at=timezone.now(), daemon_version=version, features=known, spawning=offer)


@atomic
def link_down(link: str) -> None:
    _cut(Host.objects.filter(link=link))


def replaced_links(links: Collection[tuple[int, str]]) -> set[tuple[int, str]]:
    """Gives those of these links, each with its host's pk, whose host has another now."""
    current = {host.id: host.link for host in row_cache.fetch(Host, "id", {pk for pk, _ in links})}
    return {(pk, link) for pk, link in links if current.get(pk) not in (None, link)}


@atomic
def renew_links(links: Collection[str]) -> set[str]:
    """Renews the links of one hub process, so that those of a dead process lapse.

    Gives the links whose hosts have nothing new to hear, in case a wake-up was lost.
    """
    hosts = Host.objects.filter(link__in=links)
    hosts.update(seen_at=timezone.now())
    drop_stale_links()
    renamed = Agent.objects.filter(overridden=True).values("host")
    return {link for link in hosts.exclude(pk__in=renamed).values_list("link", flat=True) if link}


def drop_stale_links(lease_seconds: float = LEASE_SECONDS) -> None:
    stale = Host.objects.exclude(link=None).filter(seen_at__lte=timezone.now() - timedelta(seconds=lease_seconds))
    if stale.exists():
        _cut(stale)


@atomic
def apply_roster(host_pk: int, link: str, roster: wire.Roster) -> list[Agent | None]:
    """Records the agents' presence, and gives the agent behind each entry."""
    host = Host.objects.filter(pk=host_pk, link=link).first()
    if not host:
        return [None] * len(roster.agents)
    now = timezone.now()
    callers = [Caller(host_pk, entry.agent_id, f"{entry.name}@{host.name}") for entry in roster.agents]
    known = find_callers(callers)
    agents = [known.get(caller) for caller in callers]
    news = [index for index, caller in enumerate(callers) if not _is_as_reported(agents[index], caller)]
    if news:
        entries = [roster.agents[index] for index in news]
        claims = [names.Claim(each.agent_id, each.name, each.named_by or "", each.kind or "") for each in entries]
        for index, agent in zip(news, names.record_claims(host, claims, are_live=True), strict=True):
            agents[index] = agent
    cut_off = [agent for agent in agents if agent and agent.status == Agent.Status.OFFLINE and not agent.session_ended]
    for agent, entry in zip(agents, roster.agents, strict=True):
        if agent:
            _note_presence(agent, entry, now)
    present = [agent for agent in agents if agent]
    # Every turn of every agent brings a roster, and sends wait behind it.
    fast_sql.update(present, *Agent.PRESENCE_FIELDS, *_SESSION_FIELDS)
    if not roster.partial:
        absent = host.agents.current().exclude(pk__in=[agent.pk for agent in present])
        _set_offline(absent)
        absent.filter(session_ended=False).update(session_ended=True)
    if back := [agent for agent in cut_off if not agent.session_ended]:
        overlaps.catch_up(back)
    wakeups.announce(wakeups.AGENTS, (agent.pk for agent in present))
    return agents


def briefing(host_pk: int) -> tuple[Host, wire.Briefing]:
    """Gives the host, and what its daemon must know to judge sends while the hub is away."""
    host = Host.objects.get(pk=host_pk)
    blocks = Block.objects.filter(blocker__host=host, blocked__host=F("blocker__host"))
    return host, wire.Briefing(
        send_rate=settings.TRANSIT["send_rate"],
        loop_limit=settings.TRANSIT["loop_limit"],
        wake_limit=settings.TRANSIT["wake_limit"],
        retention_days=settings.TRANSIT["retention_days"],
        operator=host.operator,
        duplicated=host.duplicated_at is not None,
        blocks=list(blocks.values_list("blocker__uid", "blocked__uid")),
        renames=[_rename_of(agent) for agent in host.agents.filter(overridden=True)],
        wants_names=Delivery.objects.unrouted(host.name).exists(),
        has_calls=host.calls.filter(link=host.link, state=HostCall.State.WAITING).exists(),
    )


def _labels(texts: list[str]) -> list[str]:
    return [label(text) for text in texts[: limits.LIST_ITEMS]]


def _is_as_reported(agent: Agent | None, caller: Caller) -> bool:
    if not agent or agent.retired_at:
        return False
    return agent.address == caller.address and caller.uid in (None, agent.uid)


def _note_presence(agent: Agent, entry: wire.RosterEntry, now: datetime) -> None:
    _note_status(agent, entry, now)
    is_live = agent.status != Agent.Status.OFFLINE
    if is_live and agent.session_ended:
        due.tell_of_missed_posts(agent)
    agent.session_ended = not is_live
    agent.push = entry.push and is_live
    agent.started = entry.started
    agent.seen_at = now
    agent.harness = label(entry.kind or "")[:32]
    agent.cwd = label(entry.cwd or "")
    agent.title = label(entry.title or "")[:_TITLE_CODE_POINTS]
    if is_live:
        agent.repo = label(entry.repo or "")
        agent.branch = label(entry.branch or "")


def _note_status(agent: Agent, entry: wire.RosterEntry, now: datetime) -> None:
    status = _status(entry.status)
    attention, detail = read_attention(entry.attention or entry.status, entry.detail)
    if status == Agent.Status.OFFLINE:
        attention, detail = "", ""
    # Only an agent that comes back with its link has older news. Otherwise an early time shows a wrong clock.
    earliest = 0 if agent.status == Agent.Status.OFFLINE else now.timestamp() - _ROSTER_DELAY_SECONDS
    if attention != agent.attention:
        agent.attention_since = _time_between(earliest, entry.attention_since, now)
    if (status, attention) != (agent.status, agent.attention):
        agent.since = _time_between(earliest, entry.since, now)
    agent.status = status
    agent.attention = attention
    agent.detail = detail


def _time_between(earliest: float, reported: float | None, now: datetime) -> datetime:
    if reported is None or not earliest <= reported <= now.timestamp():
        return now
    return datetime.fromtimestamp(reported, UTC)


def _rename_of(agent: Agent) -> wire.Rename:
    if agent.retired_at:
        return wire.Rename(agent.uid, None)
    newest = agent.aliases.order_by("-pk").values_list("address", flat=True)[: limits.ALIASES_PER_AGENT]
    return wire.Rename(agent.uid, agent.name, [address.partition("@")[0] for address in reversed(newest)])


def _status(reported: str | None) -> Agent.Status:
    if reported == Agent.Status.OFFLINE:
        return Agent.Status.OFFLINE
    return Agent.Status.BUSY if reported in _REPORTED_AS_BUSY else Agent.Status.IDLE


@atomic
def _cut(hosts: QuerySet[Host]) -> None:
    if pks := list(hosts.values_list("pk", flat=True)):
        _set_offline(Agent.objects.filter(host__in=pks))
        Host.objects.filter(pk__in=pks).update(link=None)
        wakeups.announce(wakeups.HOSTS, pks)


def _set_offline(agents: QuerySet[Agent]) -> None:
    if pks := list(agents.exclude(status=Agent.Status.OFFLINE).values_list("pk", flat=True)):
        Agent.objects.filter(pk__in=pks).set_offline()
        wakeups.announce(wakeups.AGENTS, pks)
