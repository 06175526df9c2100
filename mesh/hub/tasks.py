"""The slow work, which django-q2 runs in its own processes. Each works in small batches, so as not to stall sends."""

import time
from collections.abc import Callable

from django_q.models import Schedule

from mesh.ledger import contacts, dead_letters
from mesh.ledger.transactions import atomic

_PAUSE_SECONDS = 0.1


def expire() -> None:
    _in_batches(dead_letters.expire_some)
    contacts.forget_stale_requests()


_MINUTES_BETWEEN_RUNS: dict[Callable[[], object], int] = {expire: 10}


@atomic
def install_schedules() -> None:
    for task, minutes in _MINUTES_BETWEEN_RUNS.items():
        timing = {"func": f"{__name__}.{task.__name__}", "schedule_type": Schedule.MINUTES, "minutes": minutes}
        Schedule.objects.update_or_create(name=task.__name__, defaults=timing)


def _in_batches(do_some: Callable[[], bool]) -> None:
    while do_some():
        time.sleep(_PAUSE_SECONDS)
