"""The slow work, which django-q2 runs in its own processes. Each works in small batches, so as not to stall sends."""

from collections.abc import Callable

from django_q.models import Schedule

from mesh.ledger import contacts, dead_letters, retention, traffic
from mesh.ledger.transactions import atomic


def expire() -> None:
    retention.in_batches(dead_letters.expire_some)
    contacts.forget_stale_requests()


def prune() -> dict[str, int]:
    return retention.sweep()


def roll_up_traffic() -> None:
    retention.in_batches(traffic.roll_up_some)


_MINUTES_BETWEEN_RUNS: dict[Callable[[], object], int] = {expire: 10, prune: 60, roll_up_traffic: 1}


@atomic
def install_schedules() -> None:
    for task, minutes in _MINUTES_BETWEEN_RUNS.items():
        timing = {"func": f"{__name__}.{task.__name__}", "schedule_type": Schedule.MINUTES, "minutes": minutes}
        Schedule.objects.update_or_create(name=task.__name__, defaults=timing)
