"""How django-unfold dresses the console."""

from typing import Any

from django.conf import settings

_NAVIGATION = {
    "": [
        ("Overview", "monitoring", ""),
        ("Work", "checklist", "mesh/request/"),
        ("Conversations", "forum", "mesh/chat/"),
        ("Deliveries", "mail", "mesh/delivery/"),
    ],
    "Mesh": [
        ("Agents", "smart_toy", "mesh/agent/"),
        ("Hosts", "dns", "mesh/host/"),
        ("Rooms", "tag", "mesh/room/"),
        ("Guests", "badge", "mesh/guest/"),
        ("OAuth clients", "key", "mesh/consent/"),
        ("Contacts", "handshake", "mesh/contact/"),
        ("Integrations", "cable", "mesh/integration/"),
    ],
    "Console": [("Users", "group", "mesh/user/"), ("Action log", "history", "admin/logentry/")],
}
# Lightness and chroma of each shade, in OKLCH.
_SHADES = {
    "50": "97% .014",
    "100": "93% .032",
    "200": "88% .06",
    "300": "81% .1",
    "400": "72% .15",
    "500": "64% .18",
    "600": "54% .2",
    "700": "48% .19",
    "800": "42% .16",
    "900": "37% .13",
    "950": "28% .09",
}


def _item(title: str, icon: str, path: str) -> dict[str, Any]:
    item: dict[str, Any] = {"title": title, "icon": icon, "link": f"/admin/{path}"}
    if path == "mesh/consent/":
        item["permission"] = lambda request: settings.TRANSIT["oauth"]
    return item


UNFOLD: dict[str, Any] = {
    "SITE_TITLE": "Transit",
    "SITE_HEADER": "Transit",
    "SITE_URL": None,
    "SITE_SYMBOL": "sync_alt",
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": "/static/console/icon.svg"}],
    "STYLES": ["/static/console/console.css", "/static/console/team.css"],
    "COLORS": {"primary": {weight: f"oklch({shade} 258)" for weight, shade in _SHADES.items()}},
    "SIDEBAR": {
        "navigation": [
            {"title": group, "items": [_item(*page) for page in pages]} for group, pages in _NAVIGATION.items()
        ]
    },
}
