"""The entries of an agent that is woken by the tmux line. None is pushed; its daemon only learns which ones wait."""

from typing import NamedTuple

from django.db.models import QuerySet

from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import lifecycle
from mesh.ledger.delivery.lifecycle import Reason
from mesh.models import Delivery
from mesh.protocol import limits


class Waiting(NamedTuple):
    ids: list[str]  # of the newest that wake, newest first
    has_unmarked: bool  # `announce` has something to do.


def waiting_for(agent_pk: int) -> Waiting:
    waking = _queued(agent_pk).filter(wake=True).order_by("-seq").values_list("message__uid", flat=True)
    return Waiting(list(waking[: limits.WATCHED_ENTRIES]), _unmarked(agent_pk).exists())


@atomic
def announce(agent_pk: int) -> None:
    lifecycle.mark_announced(_unmarked(agent_pk))


def _unmarked(agent_pk: int) -> QuerySet[Delivery]:
    return _queued(agent_pk).exclude(reason=Reason.TMUX_LINE)


def _queued(agent_pk: int) -> QuerySet[Delivery]:
    return Delivery.objects.filter(agent=agent_pk, due_at__isnull=False)
