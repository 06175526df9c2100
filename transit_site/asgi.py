"""Every route of the hub. Those that agents and hosts use are plain ASGI; the rest are Django's."""

from channels.routing import ProtocolTypeRouter, URLRouter
from django.core.asgi import get_asgi_application

django_application = get_asgi_application()

from mesh.admin import sockets  # noqa: E402
from mesh.hub import endpoints  # noqa: E402
from mesh.hub.channels import urls as channel_urls  # noqa: E402
from mesh.hub.gate import gated, no_such_socket  # noqa: E402
from mesh.hub.guests import urls as guest_urls  # noqa: E402
from mesh.hub.host_consumer import HostConsumer  # noqa: E402
from mesh.hub.http import route  # noqa: E402
from mesh.protocol import wire  # noqa: E402

_http = [*endpoints.urlpatterns, *guest_urls.urlpatterns, *channel_urls.urlpatterns, route(".*", django_application)]
_websocket = [
    route(wire.PATH.removeprefix("/"), HostConsumer.as_asgi()),
    *sockets.urlpatterns,
    route(".*", no_such_socket),
]

application = gated(ProtocolTypeRouter({"http": URLRouter(_http), "websocket": URLRouter(_websocket)}))
