"""Makes the connector for an integration's row. The site's settings say where the connectors are."""

from collections.abc import Mapping

from django.conf import settings
from django.utils.module_loading import import_string

from mesh.ledger.integrations import secrets
from mesh.models import Integration
from mesh.protocol.adapters.connector_settings import INSTRUCTIONS, Setting
from mesh.protocol.adapters.connectors import Connector
from mesh.protocol.errors import TransitError


def kinds() -> Mapping[str, type[Connector]]:
    return import_string(settings.TRANSIT_CONNECTORS)


def settings_of(kind: str) -> list[Setting]:
    return [*connector_class(kind).SETTINGS, INSTRUCTIONS]


def connector_of(integration: Integration) -> Connector:
    connector = connector_class(integration.kind)
    defaults = {setting.key: setting.default for setting in connector.SETTINGS}
    url = f"{settings.TRANSIT_URL}/{connector.route.format(kind=integration.kind, name=integration.name)}"
    return connector(integration.name, defaults | integration.settings | secrets.unseal(integration.secrets), url)


def connector_class(kind: str) -> type[Connector]:
    if kind not in kinds():
        raise TransitError("not_set_up", f"This hub has no connector for {kind}; remove the integration.")
    return kinds()[kind]
