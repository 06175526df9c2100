"""Records an integration's last error, and whether anything has worked since."""

import contextlib
import logging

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
    shown = label(one_line(without_secrets(integration, message)))
    row = Integration.objects.filter(pk=integration.pk)
    if log and not row.filter(failing=True, last_error=shown).exists():
        logger.warning("Integration %s: %s", integration, shown)
    row.update(last_error=shown, last_error_at=timezone.now(), failing=True)
    return shown


@atomic
def record_success(integration: Integration) -> None:
    Integration.objects.filter(pk=integration.pk, failing=True).update(failing=False)
