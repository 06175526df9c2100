"""Stands before a hub, to add the token that the conformance suite cannot send, or to spoil what the hub answers."""

import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.basics import TIMEOUT


class Proxy(ThreadingHTTPServer):
    """`spoil(status, body)` gives the status and the body to pass on."""

    def __init__(self, hub_url, token="", spoil=lambda status, body: (status, body)):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.hub, self.token, self.spoil = urlsplit(hub_url).netloc, token, spoil
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *failure):
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = dict(self.headers) | ({"Authorization": f"Bearer {self.server.token}"} if self.server.token else {})
        hub = http.client.HTTPConnection(self.server.hub, timeout=TIMEOUT)
        hub.request(self.command, self.path, body, headers)
        with hub.getresponse() as answer:
            status, body = self.server.spoil(answer.status, answer.read())
        hub.close()
        self.send_response_only(status)
        for name, value in answer.getheaders():
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_DELETE = do_POST
