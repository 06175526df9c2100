"""Makes one-time links into the admin, so that a new hub needs no password, and throttles tries with passwords."""

from datetime import datetime, timedelta

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db.models import QuerySet
from django.utils import timezone

from mesh.ledger.db.transactions import atomic
from mesh.models import SignInFailure, SignInLink, User
from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from mesh.protocol.ids import new_secret, secret_hash

FAILURES_PER_USER = 5
FAILURES_PER_CLIENT = 20
FAILURE_MINUTES = 10
_POWERS = {"is_active": True, "is_staff": True, "is_superuser": True}


@atomic
def operator_user() -> User:
    """Gives the console user that stands for the operator. It has no password until somebody sets one."""
    return User.objects.get_or_create(username=User.OPERATOR, defaults=_POWERS | {"password": make_password(None)})[0]


@atomic
def make_link() -> dict[str, str]:
    now = timezone.now()
    token = new_secret("trs")
    SignInLink.objects.filter(expires_at__lte=now).delete()
    expires_at = now + timedelta(seconds=limits.SIGN_IN_LINK_SECONDS)
    SignInLink.objects.create(token_hash=secret_hash(token), expires_at=expires_at)
    return {"url": f"{settings.TRANSIT_URL}/admin/enter/{token}/"}


def use_link(token: str) -> User | None:
    """Uses a link up, and gives the operator's user if the link was good."""
    link = SignInLink.objects.filter(token_hash=secret_hash(token), expires_at__gt=timezone.now())
    return _use(link) if link.exists() else None  # A wrong link must not hold up the writers.


def begin_try(username: str, client: str) -> None:
    """Counts a try as failed before it is checked, or guesses made all at once would all be checked."""
    _check_throttle(username, client)
    _record_failure(username, client)


@atomic
def forgive(username: str) -> None:
    SignInFailure.objects.filter(username_hash=secret_hash(username)).delete()


@atomic
def _use(link: QuerySet[SignInLink]) -> User | None:
    if not link.delete()[0]:
        return None
    # Whatever has been done to that user, a link is the way back in.
    user = operator_user()
    user.is_active = user.is_staff = user.is_superuser = True
    user.save()
    return user


@atomic
def _record_failure(username: str, client: str) -> None:
    _check_throttle(username, client)
    SignInFailure.objects.filter(at__lte=_forgotten_before()).delete()
    SignInFailure.objects.create(username_hash=secret_hash(username), client=client)


def _check_throttle(username: str, client: str) -> None:
    recent = SignInFailure.objects.filter(at__gt=_forgotten_before())
    if (
        recent.filter(username_hash=secret_hash(username)).count() >= FAILURES_PER_USER
        or recent.filter(client=client).count() >= FAILURES_PER_CLIENT
    ):
        message = f"Too many sign-ins have failed; wait {FAILURE_MINUTES} minutes, or get a link with `transit admin`."
        raise TransitError("rate_limited", message)


def _forgotten_before() -> datetime:
    return timezone.now() - timedelta(minutes=FAILURE_MINUTES)
