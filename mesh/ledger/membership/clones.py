"""Tells a second daemon with a host's token, as on a cloned machine, from one daemon that connects again.

A newer link always ends the older one. A daemon that has lost its link that way comes back *yielding*, and is turned
away while the other link is live. Only a link that has answered the hub counts as live: a hello that was delayed on its
way may take the link too, but nobody is behind it any more.
"""

from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from mesh.ledger.db import wakeups
from mesh.ledger.db.transactions import atomic
from mesh.models import Host

GONE_AFTER = timedelta(seconds=15)  # A daemon that stands back asks again at least every five seconds.


@atomic
def note_answer(link: str) -> None:
    Host.objects.filter(link=link).update(answered_link=link)


@atomic
def must_stand_back(host_pk: int) -> bool:
    """Says whether another daemon holds the host's link, and records it if so."""
    taken = Host.objects.filter(pk=host_pk, link=F("answered_link"))
    if taken.filter(duplicated_at=None).update(duplicated_since=timezone.now()):
        wakeups.announce(wakeups.HOSTS, [host_pk])
    return bool(taken.update(duplicated_at=timezone.now()))


@atomic
def forget_the_gone() -> None:
    gone = Host.objects.filter(duplicated_at__lt=timezone.now() - GONE_AFTER)
    if pks := list(gone.values_list("pk", flat=True)):
        Host.objects.filter(pk__in=pks).update(duplicated_at=None)
        wakeups.announce(wakeups.HOSTS, pks)
