"""A real daemon and the real ledger in this process, either of which can be put back to an earlier moment."""

import itertools

from django.db import transaction

from mesh.daemon.sessions.processes import Process
from mesh.daemon.sessions.registry import Arrival
from mesh.hub.hosts.authority import HostClaims
from mesh.hub.hosts.naming import Naming
from mesh.ledger.agents.callers import Caller, find_caller
from mesh.ledger.membership import presence
from mesh.ledger.messaging import sending
from mesh.models import Host
from mesh.protocol.ids import new_id
from mesh.protocol.sockets import frames, wire
from tests.support.cast import Machine, Player
from tests.support.daemon import HOST, SteppedDaemon


class Pair:
    """Sessions are known by their ids. Each registers again when its daemon restarts, as an adapter does."""

    def __init__(self):
        self.host = SteppedDaemon()
        self.pk = Machine(HOST).pk
        self.link = None
        self.running = {}
        self.sent_up = []
        self._asked_names = {}
        self._pids = itertools.count(100)
        self._down = []

    def close(self):
        self.host.close()

    @property
    def names(self):
        return self.host.daemon.names

    def call(self, method, *arguments):
        result = self.host.run(getattr(self.host.daemon.registry, method), *arguments)
        self.settle()
        return result

    # Sessions

    def start(self, id, asked_name=""):
        self.running[id] = self.running.get(id) or Process(next(self._pids), 1.0)
        self._asked_names[id] = asked_name
        self.call("register", Arrival("pi", id, self.running[id], "/project", asked_name=asked_name))
        return id

    def end(self, id):
        del self.running[id]
        self.call("sweep")

    def claim(self, id, name):
        self.call("claim", self.agent(id), name, True)

    def agent(self, id):
        return self.host.daemon.registry.find("pi", id).agent

    def player(self, id):
        """Gives the session as the hub sees it."""
        return Player(find_caller(Caller(self.pk, self.agent(id).id)))

    def send(self, id, to, message, message_id=None):
        call = self.host.send(self.agent(id), to, message, message_id)
        self.settle()
        return call.result()

    # The link

    def connect(self, features=wire.FEATURES, is_briefed_late=False):
        self.link = new_id("link")
        self.sent_up = []
        presence.link_up(self.pk, self.link, "test")
        host = Host.objects.get(pk=self.pk)
        self._claims = HostClaims(host)
        self._naming = Naming(host, self.link, "census" in features, _at_once, self._down.append)
        self.host.connect(features)
        if is_briefed_late:  # The first briefing and the answer to the census may come in either order.
            self.settle()
        self.brief()

    def cut(self):
        if self.link:
            presence.link_down(self.link)
            self.link = None
            self.host.cut()

    def brief(self):
        if self.link:
            self._down.append(presence.briefing(self.pk)[1])
            self.settle()

    def settle(self):
        """Carries frames both ways until neither side has more to say."""
        while True:
            self.host.commit()
            up = self.host.take() if self.link else []
            for frame in up:
                self._handle(frame)
            down = [copy for frame in self._down for copy in wire.DOWN.decode(frames.encode(frame))]
            self._down.clear()
            for frame in down:
                self.host.hear(frame)
            if not up and not down:
                return

    # Going back in time

    def back_up_hub(self):
        return transaction.savepoint()

    def restore_hub(self, backup):
        self.cut()
        transaction.savepoint_rollback(backup)

    def copy_host(self):
        return self.host.copy_disk()

    def roll_back_host(self, copy, sessions_return=True):
        self.cut()
        self.host.start_from(copy)
        if sessions_return:
            self.return_sessions()

    def return_sessions(self):
        for id in list(self.running):
            self.start(id, self._asked_names[id])

    def _handle(self, frame):
        self.sent_up.append(frame)
        match frame:
            case wire.Census():
                self._naming.census(frame)
            case wire.Corrections():
                self._naming.corrections(frame)
            case wire.Name():
                self._naming.change(frame)
            case wire.Roster():
                self._naming.roster(frame, lambda agents: None)
            case wire.NamesTold():
                self._naming.told()
            case wire.Send():
                [outcome] = sending.send_all([self._claims.outgoing(frame)])
                if isinstance(outcome, sending.Sent):
                    self._down.append(wire.SendAck(frame.id, outcome.to))
                else:
                    self._down.append(wire.SendNak(frame.id, outcome.error.code, dead=outcome.dead))
            case frames.Malformed():
                raise AssertionError(frame)


def _at_once(work, done):
    outcome = work()
    if done:
        done(outcome)
