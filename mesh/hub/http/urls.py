"""The hub's routes, apart from the console's."""

from django.urls import path, re_path

from mesh.hub.http import attachments, mcp, metrics, views, wake, webhooks
from mesh.hub.http.asgi import route
from mesh.ledger.messaging.attachments import tickets
from mesh.protocol.sockets import wire

_NAME = r"(?P<name>[^/]+)"
# `npx skills add URL` looks for its index under the URL as typed, with or without /SKILL.md.
_SKILLS = r"(?:(?:SKILL|skill)\.md/)?\.well-known/skills/"

# These are Django views.
urlpatterns = [
    path("healthz", views.health),
    path("metrics", metrics.metrics),
    path("api/directory", views.directory),
    path(wire.ENROL_PATH.removeprefix("/"), views.enrol),
    re_path(r"^(?:SKILL|skill)\.md$", views.skill),
    re_path(rf"^{_SKILLS}index\.json$", views.skill_index),
    re_path(rf"^{_SKILLS}transit/SKILL\.md$", views.skill),
]

# These stream or carry messages, and are served in front of Django.
asgi_routes = [
    route(r"mcp/?", mcp.mcp),
    route(r"api/wake", wake.wake),
    route(tickets.UPLOAD.prefix.removeprefix("/") + ".*", attachments.upload),
    route(tickets.DOWNLOAD.prefix.removeprefix("/") + ".*", attachments.download),
    route(rf"ingest/{_NAME}/?", webhooks.ingest),
    route(rf"ingest/{_NAME}/health", webhooks.ingest_health),
    route(rf"hooks/(?P<kind>[^/]+)/{_NAME}/?", webhooks.hook),
]
