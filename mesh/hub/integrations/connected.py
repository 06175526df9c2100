"""Keeps this process's connectors. Each lives until its integration changes, so that it keeps what it has learnt."""

import logging
import traceback
from typing import NamedTuple

from mesh.ledger.integrations import health
from mesh.ledger.integrations.registry import connector_of
from mesh.models import Integration
from mesh.protocol.adapters.connectors import Connector, Outcome, ServiceError
from mesh.protocol.errors import TransitError

logger = logging.getLogger(__name__)


class Connected(NamedTuple):
    integration: Integration
    connector: Connector


_by_name: dict[str, Connected] = {}


def connect(integration: Integration) -> Connected:
    known = _by_name.get(integration.name)
    if not known or version(known.integration) != version(integration):
        known = _by_name[integration.name] = Connected(integration, connector_of(integration))
    return known


def last_known(name: str) -> Connected | None:
    return _by_name.get(name)


def version(integration: Integration) -> tuple[int, int]:
    return integration.pk, integration.revision


def as_service_error(integration: Integration, failure: Exception) -> ServiceError:
    """Converts whatever a connector raised. An unexpected failure is logged without the integration's secrets."""
    if isinstance(failure, ServiceError):
        return failure
    if isinstance(failure, TransitError):
        return ServiceError(Outcome.RETRY, failure.message)
    if isinstance(failure, TimeoutError):
        return ServiceError(Outcome.UNKNOWN, "The service did not answer in time.")
    details = health.without_secrets(integration, "".join(traceback.format_exception(failure)))
    logger.error("The connector of %s failed\n%s", integration, details)
    return ServiceError(Outcome.UNKNOWN, "The connector failed unexpectedly; the hub's log has the details.")
