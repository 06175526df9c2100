"""Finds what waits for the operator. The overview counts each of these, and links to the list of the same rows."""

from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from mesh.ledger.agents.lookup import operator
from mesh.ledger.delivery.lifecycle import Reason
from mesh.ledger.integrations import outbound
from mesh.models import Agent, Chat, Contact, Delivery, Host, Integration

LONG_WAIT = timedelta(hours=1)
RECENT = timedelta(days=7)
_NEWEST_DEAD = 1000


def recent_dead_letters() -> QuerySet[Delivery]:
    """Gives the new dead letters that the operator has not dealt with. The old ones stay in the ledger for good."""
    newest = Delivery.objects.filter(state=Delivery.State.DEAD).order_by("-pk").values("pk")[:_NEWEST_DEAD]
    recent = Delivery.objects.filter(pk__in=newest, closed_at__gt=timezone.now() - RECENT)
    expected = Q(reason=Reason.CANCELLED) | Q(reason=Reason.EXPIRED, wake=False)
    return recent.filter(dismissed_at=None).exclude(expected)


def long_open() -> QuerySet[Delivery]:
    waiting = Delivery.objects.filter(open=True, wake=True, queued_at__lt=timezone.now() - LONG_WAIT)
    return waiting.exclude(agent=operator())


def troubled_posts() -> QuerySet[Delivery]:
    """Gives the delivery that belongs to each post that failed or is uncertain."""
    posts = outbound.needing_attention()
    return Delivery.objects.filter(message__in=posts.values("message"), agent__in=posts.values("agent"))


def unread_by_operator() -> QuerySet[Delivery]:
    return Delivery.objects.filter(open=True, agent=operator())


def failing_integrations() -> QuerySet[Integration]:
    has_no_target = Q(target_agent__retired_at__isnull=False) | Q(target_room__deleted_at__isnull=False)
    return Integration.objects.current().filter(Q(failing=True) | has_no_target, paused=False)


def duplicated_hosts() -> QuerySet[Host]:
    return Host.objects.current().exclude(duplicated_at=None)


def contact_requests() -> QuerySet[Contact]:
    return Contact.objects.filter(state=Contact.State.PENDING, shown=True)


def agents_needing_attention() -> QuerySet[Agent]:
    return Agent.objects.current().exclude(attention="")


def suspected_loops() -> QuerySet[Chat]:
    return Chat.objects.filter(loop_stopped_at__gt=timezone.now() - timedelta(days=1))
