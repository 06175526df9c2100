"""Keeps the files that agents have lately edited, and tells two who have edited the same one."""

import hashlib
from collections import Counter, defaultdict
from datetime import datetime, timedelta

from django.utils import timezone

from mesh.ledger.agents.callers import Caller, find_callers
from mesh.ledger.agents.visibility import Relations
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.delivery.notices import Words
from mesh.models import Agent, Edit, Message, Overlap
from mesh.protocol import limits
from mesh.protocol.sockets import wire
from mesh.protocol.text import label, quoted_words

_PERIOD = timedelta(seconds=limits.OVERLAP_SECONDS)
_MINUTES = limits.OVERLAP_SECONDS // 60


@atomic
def record_edits(caller: Caller, files: list[wire.EditedFile]) -> None:
    agent = find_callers([caller]).get(caller)
    if not agent or agent.retired_at:
        return
    now = timezone.now()
    edits = {edit.file: edit for edit in (_as_row(agent, file, now) for file in files) if edit.at > now - _PERIOD}
    agent.edits.filter(file__in=edits).delete()
    Edit.objects.bulk_create(edits.values())
    surplus = agent.edits.order_by("-at", "-pk").values("pk")[limits.EDITS_PER_AGENT :]
    Edit.objects.filter(pk__in=surplus).delete()
    if agent.status != Agent.Status.OFFLINE:
        _tell_of_overlaps(agent, edits, now)


def catch_up(agents: list[Agent]) -> None:
    """Tells of the overlaps that arose while these agents were live, but their host had no link."""
    now = timezone.now()
    by_agent: dict[int, dict[str, Edit]] = defaultdict(dict)
    for edit in Edit.objects.filter(agent__in=agents, at__gt=now - _PERIOD):
        by_agent[edit.agent_id][edit.file] = edit
    for agent in agents:
        if agent.pk in by_agent:
            _tell_of_overlaps(agent, by_agent[agent.pk], now)


def hand_over(former: Agent, agent: Agent) -> None:
    """Makes the former agent's edits those of the agent that absorbs it, with what either side was told of them."""
    former.edits.update(agent=agent)
    former.overlaps.update(agent=agent)
    Overlap.objects.filter(other=former).update(other=agent)


@atomic
def forget_old_edits() -> None:
    cutoff = timezone.now() - _PERIOD
    Edit.objects.filter(at__lte=cutoff).delete()
    Overlap.objects.filter(at__lte=cutoff).delete()


def _tell_of_overlaps(agent: Agent, own_edits: dict[str, Edit], now: datetime) -> None:
    others = Agent.objects.current().exclude(status=Agent.Status.OFFLINE).exclude(pk=agent.pk)
    recent_edits = Edit.objects.filter(file__in=own_edits, at__gt=now - _PERIOD, agent__in=others)
    edits = list(recent_edits.order_by("-at", "pk").values_list("agent", "file", "branch"))
    if not edits:
        return
    editors = Agent.objects.in_bulk({pk for pk, _, _ in edits})
    relations = Relations([agent.pk], editors)
    recent = Overlap.objects.recent()
    told = set(recent.filter(agent=agent).values_list("other", "file"))
    told_of = Counter(pk for pk, _ in told)
    notices = Counter(recent.filter(agent__in=[agent.pk, *editors]).values_list("agent", flat=True))

    filing = Filing()
    overlaps = []
    for pk, digest, branch in edits:
        other, own = editors[pk], own_edits[digest]
        room = min(
            limits.OVERLAPS_PER_PAIR - told_of[pk],
            limits.OVERLAPS_PER_AGENT - max(notices[agent.pk], notices[pk]),
        )
        if room <= 0 or (pk, digest) in told or relations.blocked(agent, other):
            continue
        told.add((pk, digest))
        told_of[pk] += 1
        for recipient, editor, editors_branch in ((agent, other, branch), (other, agent, own.branch)):
            body = _notice(editor, editors_branch, own.path, is_last=room == 1)
            filing.file_notice(Message.Kind.EDIT_OVERLAP, recipient, body)
            overlaps.append(Overlap(agent=recipient, other=editor, file=digest, at=now))
            notices[recipient.pk] += 1
    if overlaps:
        Overlap.objects.bulk_create(overlaps)
        filing.save()


def _notice(editor: Agent, branch: str, path: str, is_last: bool) -> str:
    where = f"on the branch {quoted_words(branch)}" if branch else "on no branch"
    if_last = " You may share more files, which will not be reported for a while." if is_last else ""
    return Words.OVERLAP.fill(
        agent=editor.address, where=where, path=quoted_words(path), count=_MINUTES, if_last=if_last
    )


def _as_row(agent: Agent, file: wire.EditedFile, now: datetime) -> Edit:
    # A path may be too long for an index.
    digest = hashlib.sha256(f"{file.first_commit} {file.path}".encode()).hexdigest()[:32]
    edited_at = now - timedelta(seconds=file.age_seconds)
    return Edit(agent=agent, file=digest, path=label(file.path), branch=label(file.branch), at=edited_at)
