"""Random sessions, claims, operator's changes, outages, restores and rollbacks, in any order."""

import contextlib

from django.db import transaction
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mesh.daemon.sessions.processes import Process
from mesh.ledger.membership import census, names
from mesh.models import Agent, Delivery
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import wire
from tests.recovery.pair import Pair

SESSIONS = st.sampled_from(["s1", "s2", "s3", "s4"])
NAMES = st.sampled_from(["ann", "cat", "dev"])
STEPS = st.one_of(
    st.tuples(st.just("start"), SESSIONS, NAMES | st.just("")),
    st.tuples(st.just("claim"), SESSIONS, NAMES),
    st.tuples(st.just("end"), SESSIONS),
    st.tuples(st.just("rename"), NAMES, NAMES),
    st.tuples(st.just("release"), NAMES),
    st.tuples(st.just("send"), SESSIONS),
    st.tuples(st.sampled_from(["cut", "connect", "mail"])),
)
STRETCH = st.lists(STEPS, min_size=2, max_size=6)


class Story:
    def __init__(self, pair, sender):
        self.pair = pair
        self.sender = sender

    def play(self, steps):
        for name, *arguments in steps:
            with contextlib.suppress(TransitError):
                getattr(self, name)(*arguments)

    def start(self, id, name):
        self.pair.start(id, name)

    def claim(self, id, name):
        if self.is_live(id):
            self.pair.claim(id, name)

    def end(self, id):
        if id in self.pair.running:
            self.pair.end(id)

    def send(self, id):
        if self.is_live(id):
            self.pair.send(id, self.sender.address, "hello")

    def rename(self, name, new):
        names.rename(f"{name}@alpha", new)
        self.pair.brief()

    def release(self, name):
        names.release(f"{name}@alpha")
        self.pair.brief()

    def mail(self):
        for agent in Agent.objects.current().filter(host=self.pair.pk):
            self.sender.tell(agent.address, "x" * 200)

    def cut(self):
        self.pair.cut()

    def connect(self):
        if not self.pair.link:
            self.pair.connect()
            self.pair.brief()
            self.check_agreement()

    def is_live(self, id):
        session = self.pair.host.daemon.registry.find("pi", id)
        return bool(session and session.is_live)

    def identities(self):
        return {id: (self.pair.agent(id).id, self.pair.agent(id).name) for id in self.pair.running}

    def check_agreement(self):
        pair = self.pair
        listed = [wire.AgentRecord(agent.id, agent.name, agent.changed_at) for agent in pair.names.agents()]
        assert census.find_differences(pair.pk, listed) == []
        live = [id for id in pair.running if self.is_live(id)]
        inboxes = [pair.player(id).agent for id in live]
        assert [agent.uid for agent in inboxes] == [pair.agent(id).id for id in live]
        assert len(set(inboxes)) == len(live), "two live sessions share an inbox"
        assert all(agent.status == "idle" for agent in inboxes)
        assert not Delivery.objects.filter(open=True, agent__retired_at__isnull=False).exists()
        assert not Agent.objects.filter(overridden=True).exists()
        assert len(pair.host.daemon.sender) == 0


@settings(max_examples=settings.default.max_examples // 2, suppress_health_check=list(HealthCheck))
@given(
    before=STRETCH,
    lost=STRETCH,
    apart=STRETCH,
    goes_back=st.sampled_from(["hub", "host", "host, whose spool is lost", "both"]),
)
def test_hub_and_host_agree_again(bob, monkeypatch, before, lost, apart, goes_back):
    with transaction.atomic(), contextlib.closing(Pair()) as pair:
        monkeypatch.setattr(Process, "is_running", lambda process: process in pair.running.values())
        story = Story(pair, bob)
        story.connect()
        story.play([*before, ("connect",)])
        backup = pair.back_up_hub()
        story.play(lost[:1] if goes_back == "both" else [])
        copy = pair.copy_host()
        story.play([*lost, ("mail",), ("connect",)])
        identities = story.identities()

        if goes_back in ("hub", "both"):
            pair.restore_hub(backup)
        if goes_back != "hub":
            pair.roll_back_host(None if "lost" in goes_back else copy)
        with transaction.atomic():
            disk = pair.copy_host()
            story.connect()
            pair.return_sessions()
            if goes_back != "both":
                assert story.identities() == identities, "a live session lost its agent or its name"
            pair.roll_back_host(disk)
            transaction.set_rollback(True)

        story.play(step for step in apart if step[0] != "connect")
        story.connect()
        transaction.set_rollback(True)
