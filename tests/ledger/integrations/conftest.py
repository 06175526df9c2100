import itertools
from datetime import timedelta

import pytest
from django.utils import timezone

from mesh.ledger.integrations import inbound, manage
from mesh.ledger.messaging import rooms
from mesh.protocol.adapters.connectors import Event

UNUSED_URL = "http://127.0.0.1:9/reply"  # these tests post nothing


@pytest.fixture
def bob(bob):
    return bob.agent


@pytest.fixture
def ann(ann):
    return ann.agent


@pytest.fixture
def site(bob):
    manage.add("ingest", "site", bob.address, {"reply_url": UNUSED_URL, "secret": "site-secret"})


@pytest.fixture
def in_a_room(site, ann, bob):
    rooms.create_room(ann, "ops")
    rooms.join_room(bob, "ops")
    manage.change("site", {}, "#ops")


@pytest.fixture
def deliver(site):
    """Takes in an event, and gives its delivery's id."""
    numbers = itertools.count()

    def deliver(**fields):
        event = {"key": f"e{next(numbers)}", "conversation_id": "c1", "content": "hello", "reply_target": {}} | fields
        return inbound.ingest(manage.find_integration("site"), [Event(**event)])[0].delivery_id

    return deliver


@pytest.fixture
def wait(monkeypatch):
    """Stops the ledger's clock, and moves it on by so many seconds."""
    now = [timezone.now()]
    monkeypatch.setattr(timezone, "now", lambda: now[0])
    return lambda seconds: now.insert(0, now[0] + timedelta(seconds=seconds))
