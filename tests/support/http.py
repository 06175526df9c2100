"""HTTP on loopback: a client, and a server that records what it is sent."""

import contextlib
import http.client
import http.server
import json
import socket
import threading
import urllib.error
import urllib.request

from tests.support.basics import TIMEOUT

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def open_url(url, body=None, headers=None, method=None, timeout=TIMEOUT):
    """The open response, whatever its status."""
    assert url.startswith("http://127.0.0.1:"), url
    try:
        return _opener.open(urllib.request.Request(url, body, headers or {}, method=method), timeout=timeout)
    except urllib.error.HTTPError as refusal:
        return refusal


def fetch(url, body=None, headers=None, method=None, timeout=TIMEOUT):
    """(status, body); status 0 where nothing answers."""
    try:
        with open_url(url, body, headers, method, timeout) as response:
            return response.status, response.read()
    except (OSError, http.client.HTTPException):
        return 0, b""


class Endpoint(http.server.ThreadingHTTPServer):
    """Records each request as (path, headers, body); `answer(path, body)` gives (status, JSON)."""

    def __init__(self, answer=lambda path, body: (200, {})):
        self.requests, self.answer = [], answer
        super().__init__(("127.0.0.1", 0), _Recorder)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Recorder(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers, body))
        status, value = self.server.answer(self.path, body)
        payload = json.dumps(value).encode()
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(payload)))
            self.end_headers()
            self.wfile.write(payload)

    do_GET = do_POST

    def log_message(self, *ignored):
        pass
