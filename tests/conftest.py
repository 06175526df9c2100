"""Fixtures for tests with real processes. Those for the ledger in this process are in ledger/conftest.py."""

import contextlib
import fcntl
import gc
import hashlib
import os
import shutil
import sqlite3
import subprocess
import sys

import django
import pytest
from django.db import connection
from hypothesis import HealthCheck, Phase, settings

from tests.support.basics import MANAGE, PROJECT, end
from tests.support.mesh import Mesh, mesh_class

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],  # shrinking against a real database takes many minutes
)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=25)


def pytest_addoption(parser):
    parser.addoption("--warm", action="store_true", help="start hubs, daemons and commands with the libraries loaded")


def pytest_configure(config):
    settings.load_profile("quick" if config.getoption("quick") else "seeded")
    Mesh.starts_warm = config.getoption("warm") and sys.platform == "linux"  # macOS has no SOCK_SEQPACKET


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Files that start hubs go first, so that a run in parallel does not end with one worker in a long one."""
    slow = {item.path for item in items if "ready_ledger" in item.fixturenames}
    items.sort(key=lambda item: item.path not in slow)


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all that the tests import
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def ready_ledger(pytestconfig):
    """Migrates one ledger for all hubs, whichever worker comes first, and keeps it until a migration changes."""
    sources = [PROJECT / "constraints.txt", *sorted((PROJECT / "mesh/migrations").glob("*.py"))]
    version = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]
    folder = pytestconfig.cache.mkdir(f"ledger-{version}-{django.__version__}")
    ledger = folder / "ready.sqlite3"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not ledger.exists():
            environment = {"TRANSIT_DATA_DIR": str(folder), "HOME": os.environ["HOME"], "TRANSIT_OAUTH": "true"}
            subprocess.run([*MANAGE, "migrate", "--verbosity", "0"], env=environment, check=True)
            with contextlib.closing(sqlite3.connect(folder / "ledger.sqlite3")) as migrated:
                (draft := folder / "draft").unlink(missing_ok=True)
                migrated.execute("VACUUM INTO ?", [str(draft)])
            draft.rename(ledger)
    Mesh.ready_ledger = ledger
    return ledger


@pytest.fixture(scope="session")
def django_db_keepdb(request, django_db_modify_db_settings):
    """On SQLite, the ledger in this process starts as a copy of the ready one."""
    if is_sqlite := connection.vendor == "sqlite":
        shutil.copy(request.getfixturevalue("ready_ledger"), connection.settings_dict["TEST"]["NAME"])
    return is_sqlite


@pytest.fixture(scope="module")
def shared_mesh(request, ready_ledger):
    with mesh_class()(**getattr(request.module, "SETTINGS", {})) as mesh:
        mesh.beta = mesh.host("beta")
        yield mesh


@pytest.fixture
def mesh(shared_mesh):
    """The module's hub `alpha` and host `beta`, under its SETTINGS. What a test starts ends with it."""
    kept = len(shared_mesh.processes)
    yield shared_mesh
    lasting = (shared_mesh.hub.process, shared_mesh.beta.process)
    for process in shared_mesh.processes[kept:]:
        if process not in lasting:
            end(process)


@pytest.fixture
def own_mesh(ready_ledger):
    """A hub for one test alone, to break."""
    with mesh_class()() as mesh:
        yield mesh


@pytest.fixture
def ann(mesh):
    return mesh.hub.agent()


@pytest.fixture
def bob(mesh):
    return mesh.beta.agent()
