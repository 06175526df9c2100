"""What the fake services share: a loopback server, WebSockets, webhooks, and faults for the next post."""

import contextlib
import hmac
import http.server
import itertools
import json
import queue
import socket
import threading
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import pytest
from websockets.exceptions import InvalidState
from websockets.frames import Frame, Opcode
from websockets.server import ServerProtocol

from tests.support.basics import TIMEOUT, until
from tests.support.http import fetch

FIXTURES = Path(__file__).parents[1] / "fixtures"
DROP = None  # as an answer: close the connection without one


def fixture(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def contents(kind):
    """Each kind of content that the service has: what it sends, and the body that an agent is shown."""
    cases = fixture(f"{kind}_contents").items()
    return [pytest.param(case["sent"], "\n".join(case["shown"]), id=name) for name, case in cases]


def hmac_hex(secret, message):
    return hmac.digest(secret.encode(), message, "sha256").hex()


class Request(NamedTuple):
    method: str
    path: str
    headers: object
    body: bytes
    arguments: dict  # from the query, and a form or JSON body


class Post(NamedTuple):
    text: str
    thread: object  # what `say` returned, if it is in that thread
    sent: object  # as the service got it
    id: object = None


class Service(http.server.ThreadingHTTPServer):
    """`faults` befall the next posts, one each:

    throttle: refused with a 429      error: a 500, and not stored      lose: not stored, and no answer
    drop: stored, but no answer       hang: stored, and the connection stays open
    """

    daemon_threads = True
    block_on_close = False
    THROTTLE_SECONDS = 2

    def __init__(self, webhook=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.uses_webhook = f"http://127.0.0.1:{self.server_port}", webhook
        self.hook_url = None
        self.requests, self.posts, self.tries, self.sockets = [], [], [], []
        self.faults, self.revoked = deque(), False
        self.files, self.downloads, self.download_faults = {}, [], deque()
        self.numbers, self.closing = itertools.count(1), threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *failure):
        self.closing.set()
        self.drop_sockets()
        self.shutdown()
        self.server_close()

    def wait_until_heard(self):
        """Returns once Transit would hear `say`."""

    def take_post(self, store):
        """Runs `store`, which gives the answer, unless a fault comes first."""
        self.tries.append(time.monotonic())
        fault = self.faults.popleft() if self.faults else None
        if fault == "throttle":
            return self.throttled()
        if fault in ("error", "lose"):
            return (500, {}) if fault == "error" else DROP
        answer = store()
        if fault == "hang":
            self.closing.wait(3 * TIMEOUT)
        return DROP if fault else answer

    def add_file(self, data):
        self.files[id := f"F{next(self.numbers)}"] = data
        return id

    def give_file(self, id):
        """`download_faults` befall the next downloads: each is an answer, or an event for which to wait."""
        self.downloads.append(id)
        fault = self.download_faults.popleft() if self.download_faults else False
        if isinstance(fault, threading.Event):
            fault.wait(3 * TIMEOUT)
        elif fault is not False:
            return fault
        return (200, self.files[id], {"Content-Type": "application/octet-stream"}) if id in self.files else (404, {})

    def throttled(self):
        return 429, b"limit exceeded", {"Retry-After": str(self.THROTTLE_SECONDS)}

    def call_hook(self, body, headers):
        status, answer = fetch(self.hook_url, body, {"Content-Type": "application/json"} | headers)
        return status, json.loads(answer) if answer else None

    def send_webhook(self, payload, headers=None):
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        return self.call_hook(body, self.signed(body) | (headers or {}))

    def calls(self, ending):
        return [request for request in self.requests if request.path.endswith(ending)]

    def open_socket(self):
        return until(lambda: self.sockets[-1:], "a WebSocket")[0]

    def drop_sockets(self):
        while self.sockets:
            self.sockets.pop().drop()


class Socket:
    def __init__(self, connection):
        self.received = queue.Queue()
        self._connection, self._protocol, self._lock = connection, ServerProtocol(), threading.RLock()

    def accept(self, head):
        self._protocol.receive_data(head)
        self._protocol.send_response(self._protocol.accept(*self._protocol.events_received()))
        self._flush()

    def read_until_closed(self):
        with contextlib.suppress(OSError):
            while not self._protocol.close_expected() and (data := self._connection.recv(65536)):
                with self._lock:
                    self._protocol.receive_data(data)
                    self._flush()
                for frame in self._protocol.events_received():
                    if isinstance(frame, Frame) and frame.opcode is Opcode.TEXT:
                        self.received.put(json.loads(frame.data))

    def send(self, value):
        with self._lock, contextlib.suppress(OSError, InvalidState):
            self._protocol.send_text(value if isinstance(value, bytes) else json.dumps(value).encode())
            self._flush()

    def drop(self):
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def _flush(self):
        self._connection.sendall(b"".join(self._protocol.data_to_send()))


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = self._request()
        self.server.requests.append(request)
        answer = self.server.answer(request)
        if answer == "upgrade":
            self._upgrade()
        elif answer is not DROP:
            self._answer(*answer)

    do_GET = do_POST

    def _request(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_json = "json" in self.headers.get("Content-Type", "") and body
        arguments = dict(parse_qsl(url.query)) | (json.loads(body) if is_json else dict(parse_qsl(body.decode())))
        return Request(self.command, url.path, self.headers, body, arguments)

    def _answer(self, status, value, headers=None):
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        with contextlib.suppress(OSError):
            self.send_response(status)
            for name, text in (
                {"Content-Type": "application/json", "Content-Length": len(body)} | (headers or {})
            ).items():
                self.send_header(name, text)
            self.end_headers()
            self.wfile.write(body)

    def _upgrade(self):
        lines = [self.requestline, *(f"{name}: {value}" for name, value in self.headers.items()), "", ""]
        opened = Socket(self.connection)
        opened.accept("\r\n".join(lines).encode())
        self.server.greet(opened)
        opened.read_until_closed()
        with contextlib.suppress(ValueError):
            self.server.sockets.remove(opened)

    def log_message(self, *ignored):
        pass
