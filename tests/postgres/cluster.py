"""The end-to-end tests' mesh, with two hub processes on PostgreSQL and Redis behind HAProxy."""

import contextlib
import os
import signal
from urllib.parse import urlsplit

from tests.postgres.services import Balancer, new_database
from tests.support.basics import end, until
from tests.support.http import fetch, free_port
from tests.support.mesh import Mesh, Node

MIGRATED = "migrated"  # a database to start from, which saves each hub a few seconds


class HubProcess(Node):
    def __init__(self, mesh, name, *options, folder=None):
        super().__init__(mesh, name, folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = ["serve", "--port", str(self.port), *options]

    def env(self, extra=None):
        return super().env(self.mesh.backends | (extra or {}))


class WholeHub(HubProcess):
    """The process that runs the host `alpha`. What is done to it is done to the second too, in its folder."""

    def __init__(self, mesh):
        super().__init__(mesh, "alpha", "--name", "alpha")
        self.second = HubProcess(mesh, "alpha-second", "--no-daemon", folder="alpha")

    def start(self, env=None):
        super().start(env)
        if self.second.process:
            self.second.kill()
        self.second.start(env)
        self.mesh.processes.remove(self.second.process)  # it lasts as long as the first, whichever test started it
        until(lambda: fetch(f"{self.mesh.url}/healthz")[0] == 200, "the balancer")
        return self

    def kill(self, how=signal.SIGKILL):
        end(self.second.process, how)
        super().kill(how)

    @contextlib.contextmanager
    def frozen(self):
        with self.second.frozen(), super().frozen():
            yield


class ClusterMesh(Mesh):
    """Only hub processes get `backends`: a host is another machine, which knows nothing of them."""

    ready_ledger = None

    def __init__(self, postgres_url=None, redis_url=None, **settings):
        super().__init__(**settings)
        server = [postgres_url] if postgres_url else [os.environ["TEST_POSTGRES_URL"], MIGRATED]
        self.backends = {
            "TRANSIT_DATABASE_URL": new_database(*server),
            "TRANSIT_REDIS_URL": redis_url or os.environ["TEST_REDIS_URL"],
            "TRANSIT_PUBLIC_URL": self.settings.get("TRANSIT_PUBLIC_URL", self.url),
        }
        self.hub = WholeHub(self)
        self.process_url = self.hub.url
        self._stack = contextlib.ExitStack()

    def __enter__(self):
        ports = [self.hub.port, self.hub.second.port]
        self._stack.enter_context(Balancer(urlsplit(self.url).port, ports))
        return super().__enter__()

    def __exit__(self, *failure):
        with self._stack:
            if self.hub.second.process:
                end(self.hub.second.process)
            super().__exit__(*failure)
