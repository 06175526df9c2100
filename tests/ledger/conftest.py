"""The ledger in this process, on a real database, with a fixed cast. Each test's changes are rolled back."""

from datetime import timedelta

import pytest
from django.utils import timezone

from mesh.ledger.agents.lookup import create_operator
from mesh.ledger.agents.lookup import operator as operator_agent
from mesh.ledger.delivery import stalls
from tests.support.cast import Machine, Player


@pytest.fixture
def ledger(db):
    create_operator()


@pytest.fixture
def operator(ledger):
    return Player(operator_agent())


@pytest.fixture
def alpha(ledger):
    return Machine("alpha")


@pytest.fixture
def beta(ledger):
    return Machine("beta")


@pytest.fixture
def ann(alpha):
    return alpha.player("ann")


@pytest.fixture
def bob(beta):
    return beta.player("bob")


@pytest.fixture
def cat(beta):
    return beta.player("cat")


class Clock:
    def __init__(self):
        self.up_since = timezone.now() - timedelta(days=1)
        self.ahead = timedelta()

    def let_pass(self, seconds):
        """Runs the timers as a hub would, though in larger steps."""
        for step in [10] * (seconds // 10) + [seconds % 10]:
            self.ahead += timedelta(seconds=step)
            while (due_at := stalls.next_check()) and due_at <= timezone.now():
                stalls.check_some(self.up_since)


@pytest.fixture
def clock(monkeypatch):
    clock, now = Clock(), timezone.now
    monkeypatch.setattr(timezone, "now", lambda: now() + clock.ahead)
    return clock
