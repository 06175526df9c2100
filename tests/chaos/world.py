"""A mesh to break: three hosts with their agents, two guests, two rooms and a channel."""

import contextlib
import io
import json
import shutil
import sqlite3
import sys
import time
from urllib.parse import urlsplit

import psycopg

from tests.chaos import faults, naming, setbacks
from tests.chaos.conversations import WaitingConversation
from tests.chaos.history import History
from tests.chaos.load import DESK, ROOM
from tests.chaos.nemesis import Targets
from tests.chaos.players import PATIENCE_SECONDS, Agent, ChatService, Visitor
from tests.chaos.proxy import Proxy
from tests.chaos.sabotage import copy_source
from tests.postgres.cluster import ClusterMesh
from tests.postgres.services import Postgres, Redis, new_database, query
from tests.support.basics import until
from tests.support.mesh import Mesh

_REMINDER_SECONDS = "2"  # A restore opens settled deliveries again, and their reminders bring them back.


class World(contextlib.ExitStack):
    def build(self, database, sabotages):
        self.faults, self.targets, self.history = [], Targets(), History()
        self._postgres, self._links = None, {}
        self.mesh = mesh = self._on_postgresql() if database == "postgresql" else self._on_sqlite()
        copy_source(mesh.root / "source", sabotages)
        mesh.starts_warm, mesh.source_copy = True, str(mesh.root / "source")
        mesh.settings |= {"PYTHONPATH": mesh.source_copy, "TRANSIT_REDELIVERY_SECONDS": _REMINDER_SECONDS}
        mesh.settings["TRANSIT_STALL_SECONDS"] = "1"
        self.push(self._end_mesh)
        mesh.__enter__()
        self.nodes = [mesh.hub, *(mesh.host(name, url=self._link(name)) for name in ("beta", "gamma"))]
        self._add_agents()
        self._add_outsiders()
        self._add_faults()

    @property
    def players(self):
        return [*self.agents, *self.contacts, *(temp for temps in self.temps for temp in temps.all)]

    def agents_on(self, node):
        return [agent for agent in self.agents if agent.node is node]

    def log(self, text):
        print(f"{time.strftime('%H:%M:%S')} {len(self.history.sends):>7,} sent  {text}\n", end="", flush=True)

    def command(self, *arguments):
        """Runs a hub command, again and again while the database is away or locked."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (done := self.mesh.hub.run(*arguments, "--json")).returncode:
            is_passing = done.stdout and json.loads(done.stdout)["error"]["retryable"]
            assert is_passing and time.monotonic() < deadline, (done.stdout + done.stderr).decode()[-500:]
            time.sleep(1)
        return json.loads(done.stdout)

    def query(self, sql):
        if not self._postgres:
            return _query_file(self.mesh.hub.data / "ledger.sqlite3", sql)

        def answer():
            with contextlib.suppress(psycopg.OperationalError):
                return [query(self.mesh.backends["TRANSIT_DATABASE_URL"], sql)]

        return until(answer, "PostgreSQL", PATIENCE_SECONDS)[0]

    def query_spool(self, node, sql):
        return _query_file(node.data / "spool.sqlite3", sql)

    def discard_ledger(self):
        """Leaves the hub an empty data folder and an empty database."""
        shutil.rmtree(self.mesh.hub.data)
        if self._postgres:
            lost = self.mesh.backends["TRANSIT_DATABASE_URL"].rpartition("/")[2]
            query(f"{self._postgres.url}/postgres", f"DROP DATABASE {lost} WITH (FORCE)")
            self.mesh.backends["TRANSIT_DATABASE_URL"] = new_database(self._postgres.url)

    def keep_evidence(self, folder):
        if self._postgres:
            self.mesh.hub.run("backup", folder / "backup.zip")
        for player in self.players:
            (folder / f"{player}.txt").write_text("".join(f"{arrival}\n" for arrival in player.arrivals))
        for log in self.mesh.root.glob("*.log"):
            shutil.copy(log, folder)
        for node in self.nodes:
            for database in node.data.glob("*.sqlite3*"):
                shutil.copy(database, folder / f"{node.name}-{database.name}")

    def _on_sqlite(self):
        mesh = Mesh()
        self.hubs = [mesh.hub]
        return mesh

    def _on_postgresql(self):
        self._postgres, redis = self.enter_context(Postgres()), self.enter_context(Redis())
        self.faults += faults.of_service("PostgreSQL", self._postgres, 2) + faults.of_service("Redis", redis, 2)
        mesh = ClusterMesh(self._postgres.url, redis.url)
        self.hubs = [mesh.hub, mesh.hub.second]
        return mesh

    def _link(self, name):
        self._links[name] = self.enter_context(contextlib.closing(Proxy(urlsplit(self.mesh.url).port)))
        return self._links[name].url

    def _add_agents(self):
        """The temps are on the other hosts, since the hub's own forgets its agents together with the ledger."""
        self.members = [Agent(node, name) for node in self.nodes for name in ("ann", "bob")]
        anns, bobs = self.members[::2], self.members[1::2]
        self._waiter = Agent(self.nodes[-1], "wes", WaitingConversation)
        self.agents, self.desk = [*self.members, self._waiter], [anns[0], bobs[-1]]
        for agent in self.agents:
            self.callback(agent.conversation.kill)
            agent.agreed_address()
        for room, (founder, *others) in ((ROOM, self.members), (DESK, self.desk)):
            founder.call("create_room", name=room)
            for agent in others:
                agent.call("join_room", room=room)
        self.temps = [naming.Temps(self, bob, [anns[0], ann]) for ann, bob in zip(anns[1:], bobs[1:], strict=True)]

    def _add_outsiders(self):
        outside, self.chat = self._link("the outside"), ChatService()
        self.callback(self.chat.shutdown)
        self.contacts = {
            Visitor(outside, self.mesh.hub.cli("agent", "add", name, "--contact", contact.address)): contact
            for name, contact in zip(("gil", "hal"), self.members[2:4], strict=True)
        }
        self.source = self.mesh.source(DESK, reply_url=f"{self.chat.url}/replies")
        self.source.url = outside + urlsplit(self.source.url).path

    def _add_faults(self):
        """A fault's weight is its share of the draws. Those that take long to mend have less."""
        for hub in self.hubs:
            self.faults += faults.of_process("hub", hub, 2 / len(self.hubs))
            self.faults += faults.of_child("task cluster", hub, "cluster", 1.5 / len(self.hubs))
        self.faults += faults.of_child("daemon", self.mesh.hub, "daemon", 0.7)
        self.faults += setbacks.of_hub(self, 2)
        for node in self.nodes[1:]:
            self.faults += faults.of_process("daemon", node, 2)
            self.faults += setbacks.of_host(self, node, 3)
            self.faults += naming.of_absent_host(self, node, self._links[node.name], 1)
        for node in self.nodes:
            self.faults += naming.of_passed_name(self, node, 2)
        for name, proxy in self._links.items():
            self.faults += faults.of_link(name, proxy, 2)
        for agent in self.agents:
            self.faults += faults.of_session(agent, 0.5) + naming.of_name(self, agent, 0.8)
        for agent in self.members:
            self.faults += faults.of_adapter(agent, 1.2)
        self.faults += faults.of_waiting_session(self._waiter, 2.5)
        for temps in self.temps:
            self.faults += temps.faults(2)

    def _end_mesh(self, failure, *details):
        """The ends of the logs are shown only if the run itself has failed."""
        with contextlib.redirect_stdout(sys.stderr if failure else io.StringIO()):
            self.mesh.__exit__()


def _query_file(path, sql):
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as database:
        return database.execute(sql).fetchall()
