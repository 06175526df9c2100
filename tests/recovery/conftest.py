import contextlib

import pytest

from mesh.daemon.sessions.processes import Process
from tests.ledger.conftest import beta, bob, ledger, operator  # noqa: F401
from tests.recovery.pair import Pair


@pytest.fixture
def pair(ledger, monkeypatch):  # noqa: F811
    with contextlib.closing(Pair()) as pair:
        monkeypatch.setattr(Process, "is_running", lambda process: process in pair.running.values())
        pair.connect()
        yield pair
