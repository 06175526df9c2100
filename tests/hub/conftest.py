"""A hub's writer and wake-ups in this process, on a real database, with a loop and a clock that the test drives."""

import asyncio
from datetime import timedelta

import pytest
from django.db import connections
from django.utils import timezone

from mesh.hub.app import Hub
from mesh.hub.hosts import push
from mesh.ledger.agents.lookup import create_operator
from mesh.ledger.db import wakeups
from tests.ledger.conftest import alpha, ann, beta, bob, cat  # noqa: F401


class SteppedHub(Hub):
    """Its loop runs only inside `settle` and `run`, so what a test submits in between makes one batch."""

    def __init__(self):
        super().__init__()
        self.seconds = 0
        self.loop = asyncio.new_event_loop()
        self.loop.time = lambda: self.seconds
        self.run(self._open())

    def run(self, work):
        return self.loop.run_until_complete(work)

    def settle(self):
        """Runs until every job, and every job that one led to, has been committed and reported."""
        for _ in range(100):
            self.run(self.write(lambda: None))
            if not self.writer._committer._is_busy:
                return
        raise AssertionError("the hub never comes to rest")

    def let_pass(self, seconds):
        self.seconds += seconds
        self.settle()

    async def _open(self):
        self.open()


@pytest.fixture
def ledger(transactional_db):
    create_operator()


@pytest.fixture
def hub(ledger, monkeypatch, settings):
    settings.CHANNEL_LAYERS = {}
    start = timezone.now()
    hub = SteppedHub()
    monkeypatch.setattr(timezone, "now", lambda: start + timedelta(seconds=hub.seconds))
    monkeypatch.setattr(push, "hub", hub)
    yield hub
    hub.run(hub.write(connections.close_all))
    wakeups.subscribe(None)
    hub.loop.close()
