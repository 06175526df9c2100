"""Guards every form against being sent twice, and against saving over what somebody else has changed.

Each form on a page carries a random token. The first POST with that token and those fields claims a row in the
ledger, so it does the work whichever hub process gets it. A copy waits for that outcome and is given the same one,
since the browser shows only the last answer. A POST without a token is a script's, and each one counts.
"""

import base64
import json
import secrets
import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from cryptography.fernet import Fernet
from django.apps import apps
from django.http import HttpRequest
from django.middleware.csrf import get_token
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.html import format_html

from mesh.ledger.db.transactions import atomic
from mesh.ledger.operator.catalogue import Outcome
from mesh.models import Submission
from mesh.protocol.errors import TransitError

TOKEN, SEEN = "submission", "seen"
REMEMBERED = timedelta(days=14)  # as long as a session lasts
OUTCOME_KEPT = timedelta(minutes=5)
_LONGEST_WAIT = timedelta(minutes=2)
_POLL_SECONDS = 0.05


def hidden_fields(request: HttpRequest) -> str:
    """Gives what every form that posts must hold."""
    return format_html(
        '<input type="hidden" name="csrfmiddlewaretoken" value="{}">'
        '<input type="hidden" name="{}" value="{}" autocomplete="off">',
        get_token(request),
        TOKEN,
        secrets.token_hex(16),
    )


def once(request: HttpRequest, work: Callable[[], Outcome | None]) -> Outcome | None:
    """Does the work, or gives the outcome that it had for a copy of this request. What failed may be tried again."""
    if not request.POST.get(TOKEN):
        return work()
    sent = _all_that_was_sent(request)
    key = _keyed_hash("key", sent).hex()
    cipher = Fernet(base64.urlsafe_b64encode(_keyed_hash("cipher", sent)))
    while not _claim(key):
        if sealed := _wait_for_outcome(key):
            return _decode(cipher.decrypt(sealed))
    outcome = None
    try:
        outcome = work()
    finally:
        _finish(key, cipher.encrypt(_encode(outcome)).decode() if outcome else None)
    return outcome


def marks(values: Mapping[str, Any]) -> dict[str, str]:
    """Gives a short mark for each value, by which a form tells later whether it has changed. None can be read back."""
    return {name: _keyed_hash("mark", [name, _as_compared(value)]).hex()[:16] for name, value in values.items()}


def write_marks(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}:{mark}" for name, mark in marks(values).items())


def read_marks(request: HttpRequest) -> dict[str, str]:
    """Gives the marks of what was stored when the form was opened. A script sends none."""
    pairs = (pair.partition(":") for pair in request.POST.get(SEEN, "").split())
    return {name: mark for name, _, mark in pairs}


def _as_compared(value: Any) -> Any:
    return sorted(value) if isinstance(value, list | tuple) else value or ""


def _all_that_was_sent(request: HttpRequest) -> list[Any]:
    fields = sorted((name, values) for name, values in request.POST.lists() if name != "csrfmiddlewaretoken")
    files = sorted((name, file.name, file.size) for name in request.FILES for file in request.FILES.getlist(name))
    return [request.user.pk, request.get_full_path(), fields, files]


def _keyed_hash(purpose: str, value: Any) -> bytes:
    return salted_hmac(f"transit form {purpose}", json.dumps(value, default=str), algorithm="sha256").digest()


@atomic
def _claim(key: str) -> bool:
    now = timezone.now()
    Submission.objects.filter(at__lt=now - REMEMBERED).delete()
    Submission.objects.filter(at__lt=now - OUTCOME_KEPT, outcome__gt="").update(outcome="")
    return Submission.objects.get_or_create(key=key)[1]


@atomic
def _finish(key: str, sealed: str | None) -> None:
    claim = Submission.objects.filter(key=key)
    if sealed:
        claim.update(outcome=sealed)
    else:
        claim.delete()


def _wait_for_outcome(key: str) -> str | None:
    """Gives the first copy's sealed outcome, or None if that copy has failed."""
    while first := Submission.objects.filter(key=key).first():
        if first.outcome:
            return first.outcome
        if first.outcome == "" or timezone.now() > first.at + _LONGEST_WAIT:
            raise TransitError("conflict", "This form has been sent before; see in the action log what came of it.")
        time.sleep(_POLL_SECONDS)
    return None


def _encode(outcome: Outcome) -> bytes:
    subject = [outcome.subject._meta.label, outcome.subject.pk] if outcome.subject else None
    return json.dumps(outcome._asdict() | {"subject": subject}, default=str).encode()


def _decode(encoded: bytes) -> Outcome:
    fields = json.loads(encoded)
    if fields["subject"]:
        model, pk = fields["subject"]
        fields["subject"] = apps.get_model(model).objects.filter(pk=pk).first()
    return Outcome(**fields)
