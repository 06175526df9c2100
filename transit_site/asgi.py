"""Every route of the hub. Those that stream or carry messages are plain ASGI; the rest are Django's."""

import django
from channels.routing import ProtocolTypeRouter, URLRouter

from transit_site.handler import Handler

django.setup(set_prefix=False)
django_application = Handler()

from mesh.admin import sockets  # noqa: E402
from mesh.hub.hosts.consumer import HostConsumer  # noqa: E402
from mesh.hub.http import urls  # noqa: E402
from mesh.hub.http.asgi import route  # noqa: E402
from mesh.hub.http.gate import gated, no_such_socket  # noqa: E402
from mesh.protocol.sockets import wire  # noqa: E402

_http = [*urls.asgi_routes, route(".*", django_application)]
_websocket = [
    route(wire.PATH.removeprefix("/"), HostConsumer.as_asgi()),
    *sockets.urlpatterns,
    route(".*", no_such_socket),
]

application = gated(ProtocolTypeRouter({"http": URLRouter(_http), "websocket": URLRouter(_websocket)}))
