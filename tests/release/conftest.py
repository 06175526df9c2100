"""Machines that each have an install of their own, made from a wheel."""

import contextlib

import pytest

from tests.harnesses.conftest import pytest_collection_modifyitems, pytest_configure  # noqa: F401
from tests.release import wheels
from tests.support.basics import until
from tests.support.mesh import Mesh, Node


class Machine(Node):
    def __init__(self, mesh, name, version):
        super().__init__(mesh, name)
        self.environment = mesh.root / f"environment-{name}"
        self.transit = str(self.environment / "bin/transit")
        self.install(version)

    def install(self, version):
        wheels.install(self.environment, version)

    def await_link(self):
        until(lambda: b'"connected": true' in self.run("status", "--json").stdout, "the link", 120)


class InstalledMesh(Mesh):
    ready_ledger = None

    def __init__(self, version, **settings):
        super().__init__()
        self.settings, self.version, command = settings, version, self.hub.command
        self.hub = Machine(self, "alpha", version)
        self.hub.command = command

    def host(self, name):
        machine = Machine(self, name, self.version)
        machine.cli("enroll", "--url", self.url, "--code", self.hub.cli("host", "add", name)["code"])
        machine.start().await_link()
        return machine


@pytest.fixture
def stack():
    with contextlib.ExitStack() as entered:
        yield entered
