"""How django-unfold dresses the admin."""

from typing import Any

UNFOLD: dict[str, Any] = {"SITE_TITLE": "Transit", "SITE_HEADER": "Transit", "SITE_URL": None}
