"""Exactly one hub process listens for an integration: the one that holds its lease."""

from collections.abc import Collection
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from mesh.ledger.transactions import atomic
from mesh.models import Integration


@atomic
def hold(holder: str, keys: Collection[int], seconds: float) -> set[int]:
    """Takes or renews the leases that are free or the holder's, gives up its others, and says which it has."""
    now = timezone.now()
    Integration.objects.filter(listener=holder).exclude(pk__in=keys).update(listener=None, lease_until=None)
    available = Integration.objects.filter(Q(listener=None) | Q(listener=holder) | Q(lease_until__lt=now), pk__in=keys)
    held = set(available.values_list("pk", flat=True))
    available.update(listener=holder, lease_until=now + timedelta(seconds=seconds))
    return held
