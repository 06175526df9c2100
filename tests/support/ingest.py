"""A program that sends events to an ingest integration."""

import hashlib
import hmac
import json
import time

from tests.support.basics import unique
from tests.support.http import fetch


class Source:
    """A program that speaks transit.ingest/1."""

    def __init__(self, made):
        self.name, self.url, self.secret = made["name"], made["url"], made["secret"]

    def signature(self, timestamp, body):
        return "v1=" + hmac.new(self.secret.encode(), f"{timestamp}.".encode() + body, hashlib.sha256).hexdigest()

    def post(self, body, age=0, signature=None):
        timestamp = str(int(time.time()) - age)
        status, answer = fetch(self.url, body, {
            "Content-Type": "application/json",
            "Transit-Timestamp": timestamp,
            "Transit-Signature": signature or self.signature(timestamp, body),
        })  # fmt: skip
        return status, json.loads(answer) if status in (200, 202) else answer

    def send(self, **fields):
        return self.post(event(**fields))

    def deliver(self, **fields):
        status, answer = self.send(**fields)
        assert status == 202, (status, answer)
        return answer["delivery_id"]


def event(**fields):
    base = {"schema": "transit.ingest/1", "event_key": unique("event"), "conversation_id": "c1", "content": "hello"}
    return json.dumps(base | fields).encode()
