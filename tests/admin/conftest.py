"""The console in this process, on the ledger's cast."""

import pytest

from mesh.models import User
from tests.ledger.conftest import alpha, ann, beta, bob, cat, clock, ledger, operator  # noqa: F401


@pytest.fixture(autouse=True)
def quick_passwords(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture
def console(client, ledger):  # noqa: F811
    client.force_login(User.objects.create_superuser("duty"))
    return client
