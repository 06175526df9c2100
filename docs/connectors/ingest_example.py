"""Sends one signed event to Transit and, given a port, waits there for the reply.

INGEST_SECRET=… python3 ingest_example.py URL TEXT [PORT]
"""

import hmac
import json
import os
import sys
import time
import urllib.request
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

SECRET = os.environ["INGEST_SECRET"].encode()
replies = {}


def signature(timestamp: str, body: bytes) -> str:
    return "v1=" + hmac.new(SECRET, f"{timestamp}.".encode() + body, "sha256").hexdigest()


def send(url: str, text: str) -> str:
    event = {
        "schema": "transit.ingest/1",
        "event_key": str(uuid.uuid4()),
        "conversation_id": "example",
        "content": text,
    }
    body, timestamp = json.dumps(event).encode(), str(int(time.time()))
    headers = {"Transit-Timestamp": timestamp, "Transit-Signature": signature(timestamp, body)}
    with urllib.request.urlopen(urllib.request.Request(url, body, headers)) as answer:
        return json.load(answer)["delivery_id"]


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        timestamp, given = self.headers.get("Transit-Timestamp", ""), self.headers.get("Transit-Signature", "")
        is_signed = hmac.compare_digest(given.encode(), signature(timestamp, body).encode())
        if not is_signed or abs(time.time() - int(timestamp)) > 300:
            self.send_error(401)
            return
        reply = json.loads(body)
        replies.setdefault(reply["delivery_id"], reply)  # a reply may come twice
        self.send_response(204)
        self.end_headers()

    def log_request(self, *ignored: object) -> None:
        pass


url, text, *port = sys.argv[1:]
server = HTTPServer(("127.0.0.1", int(port[0])), Receiver) if port else None
delivery_id = send(url, text)
print("Queued as", delivery_id, flush=True)
if server:
    while delivery_id not in replies:
        server.handle_request()
    print(f"{replies[delivery_id]['agent']}: {replies[delivery_id]['message']}")
