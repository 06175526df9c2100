"""One-time links into the admin, so that a new hub needs no password."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from mesh.ledger.transactions import atomic
from mesh.models import SignInLink, User
from mesh.protocol import limits
from mesh.protocol.ids import new_secret, secret_hash


@atomic
def make_link() -> dict[str, str]:
    now, token = timezone.now(), new_secret("trs")
    SignInLink.objects.filter(expires_at__lte=now).delete()
    expires_at = now + timedelta(seconds=limits.SIGN_IN_LINK_SECONDS)
    SignInLink.objects.create(token_hash=secret_hash(token), expires_at=expires_at)
    return {"url": f"{settings.TRANSIT_URL}/admin/enter/{token}/"}


@atomic
def use_link(token: str) -> User | None:
    """The operator's user, if the link is good. It is good no longer."""
    used, _ = SignInLink.objects.filter(token_hash=secret_hash(token), expires_at__gt=timezone.now()).delete()
    if not used:
        return None
    existing = User.objects.filter(username="operator").first()
    return existing or User.objects.create_superuser("operator", password=None)
