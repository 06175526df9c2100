"""The connectors, by kind. Each loads its network libraries only when it first calls its service."""

from adapters.connectors.gmail.connector import Gmail
from adapters.connectors.ingest.connector import Ingest
from adapters.connectors.kaneo.connector import Kaneo
from adapters.connectors.mattermost.connector import Mattermost
from adapters.connectors.slack.connector import Slack
from adapters.connectors.telegram.connector import Telegram
from mesh.protocol.adapters.connectors import Connector

CONNECTORS: dict[str, type[Connector]] = {
    "ingest": Ingest,
    "slack": Slack,
    "telegram": Telegram,
    "mattermost": Mattermost,
    "gmail": Gmail,
    "kaneo": Kaneo,
}
