"""Gives, lists and revokes consents. This needs no OAuth library, and so works while OAuth is off too."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from mesh.ledger.db import wakeups
from mesh.ledger.db.transactions import atomic
from mesh.models import Agent, Consent
from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_id, secret_hash, timestamp
from mesh.protocol.text import quoted


@atomic
def give(guest: Agent, client_id: str, client_name: str, redirect_uri: str, given_by: str, code: str) -> Consent:
    return Consent.objects.create(
        uid=new_id("con"),
        guest=guest,
        client_id=client_id,
        client_name=client_name,
        redirect_uri=redirect_uri,
        given_by=given_by,
        code_hash=secret_hash(code),
        expires_at=timezone.now() + timedelta(seconds=limits.OAUTH_CODE_SECONDS),
    )


@atomic
def renew(consent: Consent) -> None:
    consent.renewed_at = timezone.now()
    consent.expires_at = consent.renewed_at + timedelta(seconds=limits.OAUTH_REFRESH_SECONDS)
    consent.save(update_fields=["renewed_at", "expires_at"])


@atomic
def revoke(consent: Consent) -> None:
    Consent.objects.filter(pk=consent.pk).delete()
    wakeups.announce(wakeups.AGENTS, [consent.guest_id])  # Its running waits look again, and end.


@atomic
def forget_expired() -> None:
    Consent.objects.filter(expires_at__lte=timezone.now()).delete()


def find(typed: str) -> Consent:
    if consent := Consent.objects.current().select_related("guest").filter(uid=typed.strip().lower()).first():
        return consent
    raise TransitError("not_found", f"There is no consent {quoted(typed)}; see `transit oauth list`.")


def require_current(consent: Consent) -> None:
    if not Consent.objects.current().filter(pk=consent.pk).exists():
        raise TransitError("unauthorized", "This client's consent has been revoked; ask your human to connect again.")


def list_consents() -> list[dict[str, Any]]:
    return [describe(consent) for consent in Consent.objects.current().select_related("guest").order_by("pk")]


def describe(consent: Consent) -> dict[str, Any]:
    return {
        "id": consent.uid,
        "guest": consent.guest.address,
        "client": consent.client_name,
        "client_id": consent.client_id,
        "redirect_uri": consent.redirect_uri,
        "given_by": consent.given_by,
        "created_at": timestamp(consent.created_at),
        "renewed_at": timestamp(consent.renewed_at) if consent.renewed_at else None,
        "expires_at": timestamp(consent.expires_at),
    }
