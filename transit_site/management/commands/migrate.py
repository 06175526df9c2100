"""Django's `migrate`, with what a ledger needs around it. `transit serve` runs it when there is work to do."""

import logging
import time
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.management.commands import migrate
from django.db.models.signals import pre_migrate

from mesh.client.enrolment import is_away_from_hub, require_hub
from mesh.ledger.db import schema
from transit_site.server import backups

logger = logging.getLogger("mesh.server")


class Command(migrate.Command):
    help = "Back the hub up, then update its ledger's schema. `transit serve` does this by itself."

    def execute(self, *arguments: Any, **options: Any) -> str | None:
        folder = settings.TRANSIT_FOLDER
        if is_away_from_hub(folder) and not settings.TRANSIT["database_url"]:
            require_hub(folder)
        folder.create()
        schema.connect()
        schema.refuse_newer()
        pre_migrate.connect(_back_up, sender=apps.get_app_config("mesh"))
        return super().execute(*arguments, **options)


def _back_up(plan: list[Any], **_: Any) -> None:
    folder = settings.TRANSIT_FOLDER
    if plan and schema.has_served():
        folder.backups.mkdir(exist_ok=True)
        path = folder.backups / f"before-upgrade-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}.zip"
        logger.info("Backing the hub up to %s, then migrating its ledger", path)
        backups.save(path)
