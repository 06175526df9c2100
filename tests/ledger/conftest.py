"""The ledger in this process, on a real database, with a fixed cast. Each test's changes are rolled back."""

import pytest

from mesh.ledger.agents.lookup import create_operator
from mesh.ledger.agents.lookup import operator as operator_agent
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
