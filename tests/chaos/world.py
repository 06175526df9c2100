"""A mesh to break: three hosts with two agents each, two guests, two rooms and a channel."""

import contextlib
import functools
import io
import shutil
import sqlite3
from urllib.parse import urlsplit

from tests.chaos import faults
from tests.chaos.load import DESK, ROOM
from tests.chaos.players import Agent, ChatService, Visitor
from tests.chaos.proxy import Proxy
from tests.chaos.sabotage import copy_source
from tests.postgres.cluster import ClusterMesh
from tests.postgres.services import Postgres, Redis, query
from tests.support.mesh import Mesh


class World(contextlib.ExitStack):
    def build(self, database, sabotages):
        self.faults = []
        self.mesh = mesh = self._on_postgresql() if database == "postgresql" else self._on_sqlite()
        copy_source(mesh.root / "source", sabotages)
        mesh.settings["PYTHONPATH"] = str(mesh.root / "source")
        self.push(lambda *failure: self._quietly_end(mesh))
        mesh.__enter__()
        for hub in self._hubs:
            self.faults += faults.of_process("hub", hub, 4 / len(self._hubs))
            self.faults += faults.of_child("task cluster", hub, "cluster", 2 / len(self._hubs))
        self.faults += faults.of_child("daemon", mesh.hub, "daemon", 2)
        nodes = [mesh.hub, *(mesh.host(name, url=self._link(name)) for name in ("beta", "gamma"))]
        for node in nodes[1:]:
            self.faults += faults.of_process("daemon", node, 3)
        self._populate(nodes)

    def keep_logs(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for log in self.mesh.root.glob("*.log"):
            shutil.copy(log, folder)

    def _on_sqlite(self):
        mesh = Mesh()
        self._hubs, self.query = [mesh.hub], functools.partial(_query_file, mesh.hub.data / "ledger.sqlite3")
        return mesh

    def _on_postgresql(self):
        postgres, redis = self.enter_context(Postgres()), self.enter_context(Redis())
        self.faults += faults.of_service("PostgreSQL", postgres, 3) + faults.of_service("Redis", redis, 3)
        mesh = ClusterMesh(postgres.url, redis.url)
        self._hubs = [mesh.hub, mesh.hub.second]
        self.query = functools.partial(query, mesh.backends["TRANSIT_DATABASE_URL"])
        return mesh

    def _link(self, name):
        proxy = self.enter_context(contextlib.closing(Proxy(urlsplit(self.mesh.url).port)))
        self.faults += faults.of_link(name, proxy, 4)
        return proxy.url

    def _populate(self, nodes):
        self.agents = [Agent(node, name) for node in nodes for name in ("ann", "bob")]
        for agent in self.agents:
            self.callback(agent.close)
            self.faults += faults.of_adapter(agent, 1.5)
        for room, (founder, *others) in ((ROOM, self.agents), (DESK, [self.agents[0], self.agents[-1]])):
            founder.call("create_room", name=room)
            for agent in others:
                agent.call("join_room", room=room)
        outside, self.chat = self._link("the outside"), ChatService()
        self.callback(self.chat.shutdown)
        self.guests = [
            Visitor(outside, self.mesh.hub.cli("agent", "add", name, "--contact", contact.address))
            for name, contact in zip(("gil", "hal"), self.agents[2::2], strict=True)
        ]
        self.source = self.mesh.source(DESK, reply_url=f"{self.chat.url}/replies")
        self.source.url = outside + urlsplit(self.source.url).path

    def _quietly_end(self, mesh):
        with contextlib.redirect_stdout(io.StringIO()):
            mesh.__exit__()


def _query_file(path, sql):
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as ledger:
        return ledger.execute(sql).fetchall()
