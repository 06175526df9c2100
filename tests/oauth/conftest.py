"""The OAuth server in this process."""

import pytest
from django.test import Client as Browser

from mesh.hub.http import credentials
from mesh.ledger.oauth import rates
from mesh.protocol.errors import TransitError
from mesh.protocol.guards import RateLimiter
from tests.admin.conftest import console, quick_passwords  # noqa: F401
from tests.ledger.conftest import alpha, ann, ledger  # noqa: F401
from tests.support.oauth import Client


@pytest.fixture(autouse=True)
def full_allowances():
    for rate in (rates.REGISTRATIONS, rates.FETCHES):
        rate._limiter._buckets.clear()


@pytest.fixture
def allow_two(monkeypatch):
    return lambda name: monkeypatch.setattr(getattr(rates, name), "_limiter", RateLimiter(0.001, 2000))


@pytest.fixture
def desk(ledger):  # noqa: F811
    """A client that has registered, and has no consent yet."""
    client = Client(Browser(enforce_csrf_checks=True))
    assert client.register().status_code == 201
    return client


def acts_as(token):
    """The guest for which `/mcp` takes the token."""
    try:
        return credentials.authenticate(token).guest.address
    except TransitError as error:
        assert error.status == 401
        return None


def refusal(answer):
    return answer.status_code, answer.json().get("error")
