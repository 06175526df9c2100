from mesh.hub.channels import webhooks
from mesh.hub.http import route

_NAME = r"(?P<name>[^/]+)"

urlpatterns = [
    route(rf"ingest/{_NAME}/?", webhooks.ingest),
    route(rf"ingest/{_NAME}/health", webhooks.ingest_health),
    route(rf"hooks/(?P<kind>[^/]+)/{_NAME}/?", webhooks.hook),
]
