"""The slow work, which django-q2 runs in its own processes. Each works in small batches, so as not to stall sends."""

from collections.abc import Callable

from django_q.models import Schedule

from mesh.ledger import retention
from mesh.ledger.db import search_index
from mesh.ledger.db.transactions import atomic, in_batches
from mesh.ledger.messaging import unrouted
from mesh.ledger.operator import traffic


def expire() -> None:
    retention.expire()


def prune() -> dict[str, int]:
    return retention.sweep()


def catch_up() -> None:
    unrouted.give_up_overdue()
    in_batches(traffic.roll_up_some)
    search_index.catch_up()


_MINUTES_BETWEEN_RUNS: dict[Callable[[], object], int] = {expire: 10, prune: 60, catch_up: 1}


@atomic
def install_schedules() -> None:
    ours = Schedule.objects.filter(func__startswith=f"{__name__}.")
    # An earlier version may have scheduled tasks that no longer exist.
    ours.exclude(name__in=[task.__name__ for task in _MINUTES_BETWEEN_RUNS]).delete()
    for task, minutes in _MINUTES_BETWEEN_RUNS.items():
        timing = {"func": f"{__name__}.{task.__name__}", "schedule_type": Schedule.MINUTES, "minutes": minutes}
        Schedule.objects.update_or_create(name=task.__name__, defaults=timing)
