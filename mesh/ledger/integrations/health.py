"""Records an integration's last error, whether anything has worked since, and whether it can hear."""

import contextlib
import logging

from django.db.models import F
from django.utils import timezone

from mesh.ledger.db.transactions import atomic
from mesh.ledger.integrations import secrets
from mesh.models import Integration
from mesh.protocol.errors import TransitError
from mesh.protocol.text import label, one_line

logger = logging.getLogger(__name__)


def without_secrets(integration: Integration, text: str) -> str:
    with contextlib.suppress(TransitError):  # Secrets that cannot be read cannot have been used.
        text = secrets.redact(text, secrets.unseal(integration.secrets).values())
    return text.encode(errors="replace").decode()


@atomic
def record_error(integration: Integration, message: str, log: bool = True) -> str:
    """Records the error, and gives it without secrets. A caller that shows it need not have it logged too."""
    shown = _shown(integration, message)
    row = Integration.objects.filter(pk=integration.pk)
    if log and not row.filter(failing=True, last_error=shown).exists():
        logger.warning("Integration %s: %s", integration, shown)
    row.filter(failing=False).update(failing_since=timezone.now())
    row.update(last_error=shown, last_error_at=timezone.now(), failing=True)
    return shown


@atomic
def record_success(integration: Integration) -> None:
    """Records that a call worked. That does not make an integration well while it still cannot hear."""
    row = Integration.objects.filter(pk=integration.pk, failing=True)
    if not row.filter(hearing_error="").update(failing=False):
        row.update(last_error=F("hearing_error"))


@atomic
def record_deafness(integration: Integration, message: str) -> None:
    """Records why messages are being missed, unless the settings that led to it have changed since."""
    row = Integration.objects.filter(pk=integration.pk, revision=integration.revision)
    if row.exists():
        row.update(hearing_error=record_error(integration, message))


@atomic
def record_hearing(integration: Integration) -> None:
    row = Integration.objects.filter(pk=integration.pk, revision=integration.revision)
    row.update(hearing_error="", failing=False)


def record_skipped(integration: Integration, reason: str) -> None:
    """Records why one message was not heard. The others are, so the integration is not failing."""
    shown = _shown(integration, reason)
    logger.warning("Integration %s: %s", integration, shown)
    Integration.objects.filter(pk=integration.pk).update(last_error=shown, last_error_at=timezone.now())


@atomic
def record_refused_webhook(integration: Integration, reason: str) -> None:
    Integration.objects.filter(pk=integration.pk).update(last_refused_webhook=_shown(integration, reason))


def _shown(integration: Integration, message: str) -> str:
    return label(one_line(without_secrets(integration, message)))
