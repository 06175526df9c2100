import os

import psutil
import pytest

from tests.harnesses.desk import Desk
from tests.support.mesh import Mesh

pytest.register_assert_rewrite("tests.harnesses.scenarios")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*pins): the harnesses of a test whose class names no driver")


def pytest_collection_modifyitems(config, items):
    interfaces = {name for name, state in psutil.net_if_stats().items() if state.isup}
    if "HARNESSES" not in os.environ or interfaces != {"lo"}:
        raise pytest.UsageError("The harnesses must have no network; run them with `make test-harnesses`.")
    chosen = set(os.environ["HARNESSES"].split())
    config.hook.pytest_deselected(items=[item for item in items if _needs(item) - chosen])
    items[:] = [item for item in items if not _needs(item) - chosen]


def _needs(item):
    marked = {pin for marker in item.iter_markers("needs") for pin in marker.args}
    return marked | ({item.cls.driver.pin} if hasattr(item.cls, "driver") else set())


@pytest.fixture(scope="session")
def mesh():
    with Mesh() as running:
        yield running


@pytest.fixture(scope="session")
def node(mesh):
    """The host of the harnesses. It is not the hub's, so a test may stop its daemon, and must start it again."""
    return mesh.host("beta")


@pytest.fixture
def peer(mesh):
    """A scripted agent on the hub's host."""
    session = mesh.hub.agent()
    yield session
    session.close()


@pytest.fixture
def make_desk(node, peer):
    desks = []

    def make(driver, on=node, install=True):
        desks.append(desk := Desk(driver, on, peer))
        if install:
            desk.transit("install", desk.pin.harness)
        return desk

    yield make
    for desk in desks:
        desk.close()


@pytest.fixture
def desk(request, make_desk):
    """A desk with the test class's `driver`, after `transit install`."""
    return make_desk(request.cls.driver)
