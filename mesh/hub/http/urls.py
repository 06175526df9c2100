"""The routes that are served in front of Django."""

from mesh.hub.http import attachments, mcp, views, wake, webhooks
from mesh.hub.http.asgi import route
from mesh.ledger.messaging.attachments import tickets
from mesh.protocol import wire

_NAME = r"(?P<name>[^/]+)"
# `npx skills add URL` looks for its index under the URL as typed, with or without /SKILL.md.
_SKILLS = r"(?:(?:SKILL|skill)\.md/)?\.well-known/skills/"

urlpatterns = [
    route(r"healthz", views.health),
    route(r"(?:SKILL|skill)\.md", views.skill),
    route(_SKILLS + r"index\.json", views.skill_index),
    route(_SKILLS + r"transit/SKILL\.md", views.skill),
    route(wire.ENROL_PATH.removeprefix("/"), views.enrol),
    route(r"api/directory", views.directory),
    route(r"mcp/?", mcp.mcp),
    route(r"api/wake", wake.wake),
    route(tickets.UPLOAD.prefix.removeprefix("/") + ".*", attachments.upload),
    route(tickets.DOWNLOAD.prefix.removeprefix("/") + ".*", attachments.download),
    route(rf"ingest/{_NAME}/?", webhooks.ingest),
    route(rf"ingest/{_NAME}/health", webhooks.ingest_health),
    route(rf"hooks/(?P<kind>[^/]+)/{_NAME}/?", webhooks.hook),
]
