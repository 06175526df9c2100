from mesh.hub.guests.attachments import download, upload
from mesh.hub.guests.mcp import mcp
from mesh.hub.guests.wake import wake
from mesh.hub.http import Receive, Scope, Send, endpoint, respond_json, route
from mesh.hub.hub import hub
from mesh.ledger import tickets
from mesh.ledger.directory import public_directory


@endpoint("GET", "HEAD")
async def directory(scope: Scope, receive: Receive, send: Send) -> None:
    await respond_json(send, 200, await hub.read(public_directory))


urlpatterns = [
    route(r"mcp/?", mcp),
    route(r"api/wake", wake),
    route(r"api/directory", directory),
    route(tickets.UPLOAD.prefix.removeprefix("/") + ".*", upload),
    route(tickets.DOWNLOAD.prefix.removeprefix("/") + ".*", download),
]
