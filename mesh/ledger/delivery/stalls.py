"""Says when an open request has stalled, and makes its notices and its one reminder.

Each request has a time, `check_at`, before which nothing can be due. Whatever its recipient starts to do after a
check must last for the grace before it counts, so a check in every grace misses nothing, and presence needs no hooks.
A notice is filed in the transaction that records it, under the one write lock, and so is made exactly once.
"""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from mesh.ledger.agents.visibility import Exposure, exposes, sees_presence
from mesh.ledger.db import fast_sql
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import requests
from mesh.ledger.delivery.filing import Filing
from mesh.ledger.delivery.notices import Words
from mesh.models import Agent, Delivery, Message, Request
from mesh.protocol.presence import detail_in_brackets

BATCH = 50
_REMINDER = "reminder"
# A daemon tries a lost link at least every five seconds. Until it is back, its agents' presence means nothing.
_RECONNECTION = timedelta(seconds=7)
_LOOK_AGAIN = timedelta(seconds=10)
_WHAT_HAPPENED = {
    "offline": "{to} is offline. The request waits for its next session; to move on, cancel it and ask another agent.",
    "blocked": "{to} waits for a person in its own window{detail}. Tell your human, or ask another agent.",
    "failed": "the last turn of {to} failed{detail}. Write to it again, tell your human, or ask another agent.",
    "unseen": "{to} is idle, with no sign of having seen it. Tell your human, or cancel it and ask another agent.",
    "unanswered": "{to} was reminded, and is idle without an answer. Write to it again, or ask another agent.",
}


class Stall(NamedTuple):
    reason: str
    since: datetime


def find_stalled() -> dict[int, Stall]:
    """Gives, by pk, the requests that are stalled at this moment, whatever their askers have been told before."""
    candidates = Request.objects.open().exclude(recipient__status=Agent.Status.BUSY, recipient__attention="")
    cutoff = timezone.now() - requests.grace()
    stalled: dict[int, Stall] = {}
    for request in with_shown_at(candidates.select_related("recipient")):
        for reason, began in _causes(request, request.shown_at).items():
            if reason != _REMINDER and (since := max(began, request.opened_at)) <= cutoff:
                stalled.setdefault(request.pk, Stall(reason, since))
    return stalled


def with_shown_at(found: QuerySet[Request]) -> QuerySet[Any]:
    """Adds `shown_at`: when an open request's recipient was shown it, or None."""
    entries = Delivery.objects.filter(message=OuterRef("message")).order_by("-pk")
    # A guest's request stays open when its entry dies, and that closing showed the recipient nothing.
    entries = entries.exclude(state=Delivery.State.DEAD, injected_at=None)
    return found.annotate(shown_at=Subquery(entries.values(at=Coalesce("injected_at", "closed_at"))[:1]))


def next_check() -> datetime | None:
    """Gives the earliest time at which a notice can be due, or None if no request is open."""
    checks = Request.objects.filter(check_at__isnull=False).order_by("check_at")
    return checks.values_list("check_at", flat=True).first()


@atomic
def check_some(up_since: datetime) -> bool:
    """Checks a batch of the requests whose time has come, and says whether there may be more.

    `up_since` is when the hub's last outage ended.
    """
    filing = Filing()
    due = with_shown_at(Request.objects.filter(check_at__lte=filing.now)).order_by("check_at")
    batch = list(due.select_related("message", "asker", "recipient").defer("message__body")[:BATCH])
    recipient_pks = {request.recipient_id for request in batch}
    waiting = Agent.objects.filter(pk__in=recipient_pks).filter(
        Exists(Request.objects.open().filter(asker=OuterRef("pk")))
    )
    waiting_pks = set(waiting.values_list("pk", flat=True))
    for request in batch:
        _Check(request, request.shown_at, request.recipient_id in waiting_pks, up_since).run(filing)
    fast_sql.update([request for request in batch if request.check_at], "check_at", "reminded_at")
    filing.save()
    return len(batch) == BATCH


class _Check:
    """One look at one open request."""

    def __init__(self, request: Request, shown_at: datetime | None, is_waiting: bool, up_since: datetime) -> None:
        self._request = request
        self._shown_at = shown_at
        self._is_waiting = is_waiting  # Its recipient has open requests of its own, and so a reason to be idle.
        self._up_since = up_since

    def run(self, filing: Filing) -> None:
        request = self._request
        deadline = request.message.reply_by
        assert deadline
        if deadline <= filing.now:
            requests.expire(filing, request)
            return
        later = [deadline, filing.now + requests.grace()]
        for event, since in self._stalled_since().items():
            due_at = max(max(since, request.opened_at) + requests.grace(), self._up_since + _RECONNECTION)
            if event == "offline" and due_at > filing.now:
                # Its link may return, with news that is older than this check.
                later.append(min(due_at, filing.now + _LOOK_AGAIN))
            elif due_at > filing.now:
                later.append(due_at)
            elif event != _REMINDER:
                self._report(filing, event)
            elif self._is_waiting:
                later.append(filing.now + _LOOK_AGAIN)
            else:
                self._remind(filing)
        request.check_at = min(later)

    def _stalled_since(self) -> dict[str, datetime]:
        """Gives each notice that is still to be made, with the time from which its grace counts."""
        request = self._request
        since = _causes(request, self._shown_at)
        if "offline" in since:
            since["offline"] = max(since["offline"], self._up_since + _RECONNECTION)
        may_learn = request.recipient and sees_presence(request.asker, request.recipient)
        return {
            event: at
            for event, at in since.items()
            if event == _REMINDER or (may_learn and event not in request.reasons)
        }

    def _report(self, filing: Filing, reason: str) -> None:
        request = self._request
        agent = request.recipient
        assert agent
        what = _WHAT_HAPPENED[reason].format(to=agent.address, detail=detail_in_brackets(agent))
        requests.report(filing, request, reason, Words.STALLED.fill(id=request, what_happened=what))

    def _remind(self, filing: Filing) -> None:
        request = self._request
        assert request.recipient
        request.reminded_at = filing.now
        body = Words.REMINDER.fill(id=request, asker=request.asker)
        filing.file_notice(Message.Kind.REQUEST_REMINDER, request.recipient, body, reply_to=request.message.uid)


def _causes(request: Request, shown_at: datetime | None) -> dict[str, datetime]:
    """Gives each notice that the recipient's present state leads to, with the time at which that state began."""
    agent = request.recipient
    if not agent or not exposes(agent, Exposure.PRESENCE):
        return {}
    since: dict[str, datetime] = {}
    if agent.status == Agent.Status.OFFLINE:
        since["offline"] = agent.since + (timedelta() if agent.session_ended else _RECONNECTION)
    if agent.attention:
        since[agent.attention] = agent.attention_since
    if agent.status == Agent.Status.IDLE:
        since |= _idle_since(request, agent, shown_at)
    return since


def _idle_since(request: Request, agent: Agent, shown_at: datetime | None) -> dict[str, datetime]:
    if request.reminded_at:
        return {"unanswered": max(agent.since, request.reminded_at)}
    if not agent.push:
        return {}
    if request.progress_at:  # It has seen the request, even if it has left the entry open.
        return {}
    if not shown_at:
        return {"unseen": agent.since}
    if agent.attention:
        return {}
    return {_REMINDER: max(agent.since, shown_at)}
