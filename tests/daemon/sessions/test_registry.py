"""Which agent a session plays, and what the hub is told of it."""

import pytest

from mesh.daemon.sessions.processes import Process
from mesh.daemon.sessions.registry import Arrival
from mesh.protocol import limits
from mesh.protocol.errors import TransitError
from mesh.protocol.sockets import wire


class Adapter:
    harness = "pi"
    keeps_quiet = False
    has_hung_up = False

    def __init__(self):
        self.pushed = []

    def push(self, delivery):
        self.pushed.append(delivery.id)

    def hang_up(self):
        self.has_hung_up = True


class Machine:
    """Calls the registry on the daemon's loop, and decides which processes run."""

    def __init__(self, host):
        self.host = host
        self.running = set()
        self.warning = None

    def call(self, method, *arguments):
        return self.host.run(getattr(self.host.daemon.registry, method), *arguments)

    def register(self, id, asked_name="", cwd="/project", **more):
        self.running.add(process := Process(len(self.running) + 100, self.host.loop.now))
        self.host.loop.now += 1
        session, self.warning = self.call("register", Arrival("pi", id, process, cwd, asked_name=asked_name, **more))
        return session

    def offline(self, name, cwd="/project"):
        self.call("end", session := self.register(f"old-{name}", name, cwd))
        return session.agent

    def connect(self, session):
        self.call("connect", session, adapter := Adapter())
        return adapter

    def present(self):
        return sorted(agent.name for agent in self.call("present"))

    def resolve(self, name):
        return self.host.daemon.names.resolve(name)

    def told(self, kind):
        """Gives the frames of this kind that went up since the last look."""
        self.host.commit()
        return [frame for frame in self.host.take() if isinstance(frame, kind)]

    def roster(self):
        return {entry.name: entry for roster in self.told(wire.Roster) for entry in roster.agents}

    def restart(self):
        self.host.wait(1)
        self.host.commit()
        self.host.start()

    def error(self, method, *arguments):
        with pytest.raises(TransitError) as raised:
            self.call(method, *arguments)
        return raised.value.code


@pytest.fixture
def machine(host, monkeypatch):
    machine = Machine(host)
    monkeypatch.setattr(Process, "is_running", lambda process: process in machine.running)
    return machine


class TestRegistration:
    def test_the_hub_hears_of_the_name_before_the_session(self, machine):
        agent = machine.register("s1", "ann", title="work").agent
        _empty_roster, name, roster = machine.told(wire.Name | wire.Roster)
        assert (name.agent_id, name.name, name.named_by) == (agent.id, "ann", "env")
        assert [(each.name, each.status, each.title, each.push) for each in roster.agents] == [
            ("ann", "idle", "work", False)
        ]

    def test_registering_again_hangs_up_on_the_adapter_and_the_next_has_a_new_generation(self, machine):
        first = machine.connect(machine.register("s1", "ann"))
        before = machine.roster()["ann"]
        machine.connect(machine.register("s1", "ann"))
        after = machine.roster()["ann"]
        assert first.has_hung_up
        assert after.push and after.agent_id == before.agent_id and after.generation > before.generation

    def test_a_session_outlives_its_adapter_and_ignores_the_end_of_an_earlier_one(self, machine):
        session = machine.register("s1", "ann")
        earlier, later = machine.connect(session), machine.connect(session)
        machine.call("disconnect", session, earlier)
        assert machine.roster()["ann"].push
        machine.call("disconnect", session, later)
        assert not machine.roster()["ann"].push and machine.present() == ["ann"]

    def test_only_a_change_of_status_is_published(self, machine):
        session = machine.register("s1", "ann")
        machine.roster()
        machine.call("report", session, "idle")
        assert machine.roster() == {}
        machine.call("report", session, "busy")
        assert machine.roster()["ann"].status == "busy"

    def test_a_full_host_takes_no_new_session_but_lets_a_live_one_register_again(self, machine, monkeypatch):
        monkeypatch.setattr(limits, "LIVE_AGENTS_PER_HOST", 1)
        machine.register("s1")
        assert machine.error("register", Arrival("pi", "s2", None)) == "rate_limited"
        assert machine.register("s1").is_live

    def test_each_session_of_a_process_counts_towards_a_full_host(self, machine, monkeypatch):
        monkeypatch.setattr(limits, "LIVE_AGENTS_PER_HOST", 2)
        process = machine.register("s1").process
        machine.call("register", Arrival("pi", "s2", process))
        assert machine.error("register", Arrival("pi", "s3", process)) == "rate_limited"


class TestResumption:
    def test_a_resumed_session_is_the_same_agent_even_after_a_restart(self, machine):
        machine.call("end", session := machine.register("s1"))
        machine.restart()
        assert machine.present() == []
        resumed = machine.register("s1").agent
        assert (resumed.id, resumed.name) == (session.agent.id, session.agent.name)

    def test_a_restart_keeps_live_the_sessions_whose_processes_run(self, machine):
        machine.register("s1", "ann")
        machine.running.remove(machine.register("s2", "bob").process)
        machine.restart()
        assert machine.present() == ["ann"]

    def test_a_restart_keeps_what_a_live_session_that_pulls_has_reported(self, machine):
        hooked, ended = machine.register("s1", pulls=True), machine.register("s2", pulls=True)
        for session in (hooked, ended, machine.register("s3")):
            machine.call("report", session, "busy", "a task", "blocked", "Shell")
        machine.running.remove(ended.process)
        machine.restart()
        hooked, with_adapter = machine.call("find", "pi", "s1"), machine.call("find", "pi", "s3")
        assert (hooked.status, hooked.attention, hooked.detail, hooked.title) == ("busy", "blocked", "Shell", "a task")
        assert (hooked.pulls, with_adapter.pulls, with_adapter.attention) == (True, False, "")
        machine.register("s1", pulls=True), machine.register("s2")
        machine.restart()
        assert [machine.call("find", "pi", id).attention for id in ("s1", "s2")] == ["", ""]

    def test_a_session_inherits_the_agent_of_the_one_that_it_replaces(self, machine):
        old = machine.register("s1")
        new = machine.register("s2", replaces=old)
        assert new.agent is old.agent and new.is_live and not old.is_live

    def test_a_forgotten_session_comes_back_as_a_new_agent(self, machine):
        machine.call("end", session := machine.register("s1"))
        machine.call("forget", session)
        assert machine.register("s1").agent is not session.agent

    def test_a_session_whose_agent_another_now_plays_gets_a_new_one(self, machine):
        ann = machine.offline("ann")
        assert machine.register("s2", "ann").agent is ann
        assert machine.register("old-ann", "ann").agent is not ann
        assert "Another live session is called ann" in machine.warning


class TestNames:
    @pytest.mark.parametrize(
        ("wishes", "name", "named_by"),
        [
            ({"asked_name": "ann", "pinned_name": "pin", "pane_name": "pane"}, "ann", "env"),
            ({"pinned_name": "pin", "pane_name": "pane"}, "pin", "pin"),
            ({"pane_name": "pane"}, "pane", "herdr"),
        ],
    )
    def test_the_first_wish_wins(self, machine, wishes, name, named_by):
        agent = machine.register("s1", **wishes).agent
        assert (agent.name, agent.named_by, machine.warning) == (name, named_by, None)

    @pytest.mark.parametrize("asked_name", ["ann", "Not a name!", "operator"])
    def test_a_name_that_is_held_or_invalid_gives_an_automatic_one_and_a_warning(self, machine, asked_name):
        machine.register("s1", "ann")
        agent = machine.register("s2", asked_name).agent
        assert agent.name.startswith("pi-") and agent.name in machine.warning

    def test_a_name_is_free_as_soon_as_its_holders_process_has_ended(self, machine):
        first = machine.register("s1", "ann")
        machine.running.remove(first.process)
        assert machine.register("s2", "ann").agent is first.agent

    def test_a_claimed_name_outlasts_the_same_request_but_not_a_new_one(self, machine):
        agent = machine.call("claim", machine.register("s1", "ann").agent, "lead", False)
        assert machine.register("s1", "ann").agent.name == "lead"
        assert machine.register("s1", "bea").agent.name == "bea"
        assert machine.resolve("ann") is machine.resolve("lead") is agent

    def test_a_puller_cannot_take_a_live_sessions_name_or_change_its_own(self, machine):
        machine.register("s1", "ann")
        assert machine.error("pull_as", "ann", "") == "name_taken"
        assert machine.error("claim", machine.call("pull_as", "script", ""), "other", False) == "forbidden"


class TestTakeOver:
    def test_a_live_sessions_name_cannot_be_taken(self, machine):
        machine.register("s1", "ann")
        assert machine.error("claim", machine.register("s2").agent, "ann", True) == "name_taken"

    def test_an_offline_agent_from_another_folder_is_taken_only_on_purpose(self, machine):
        ann = machine.offline("ann", cwd="/elsewhere")
        own = machine.register("s2").agent
        assert machine.error("claim", own, "ann", False) == "name_taken"
        assert machine.call("claim", own, "ann", True) is ann
        assert ann.cwd == "/project"

    def test_the_session_becomes_that_agent_with_its_adapter_and_its_old_name_forwards(self, machine):
        ann = machine.offline("ann")
        session = machine.register("s2", "temp")
        own, adapter = session.agent, machine.connect(session)
        machine.call("claim", own, "ann", False)
        assert session.agent is ann is machine.resolve("temp")
        assert [change.absorbs for change in machine.told(wire.Name) if change.absorbs] == [own.id]
        machine.host.hear(wire.Deliver("tx_1", "ann", "", ann.id, generation=ann.generation))
        machine.host.run(ann.queue.acknowledge, *adapter.pushed)
        assert [(ack.id, ack.agent_id) for ack in machine.told(wire.DeliverAck)] == [("tx_1", ann.id)]

    def test_same_host_mail_for_both_reaches_it_and_the_offline_agents_comes_first(self, machine):
        ann, session = machine.offline("ann"), machine.register("s2", "temp")
        cat = machine.register("s3", "cat").agent
        machine.host.cut()
        calls = [machine.host.send(cat, to, "hello") for to in ("ann", "temp")]
        machine.host.commit()
        assert machine.call("claim", session.agent, "ann", False) is ann
        assert machine.connect(session).pushed == [call.result()["id"] for call in calls]


class TestTheHubsRenames:
    def test_a_rename_is_applied_and_confirmed(self, machine):
        agent = machine.register("s1", "ann").agent
        machine.call("obey", wire.Rename(agent.id, "bea"))
        confirmed = machine.told(wire.Name)[-1]
        assert (confirmed.agent_id, confirmed.name, confirmed.named_by) == (agent.id, "bea", "operator")
        assert machine.present() == ["bea"] and machine.resolve("ann") is agent

    def test_a_session_that_has_taken_the_name_meanwhile_gives_it_up(self, machine):
        ann, bea = machine.register("s1", "ann").agent, machine.register("s2", "bea").agent
        machine.call("obey", wire.Rename(ann.id, "bea"))
        assert machine.resolve("bea") is ann and bea.name.startswith("pi-")

    def test_an_agent_that_only_the_hub_knows_is_adopted(self, machine):
        machine.call("obey", wire.Rename("ag_lost", "ann"))
        assert machine.register("s1", "ann").agent.id == "ag_lost"

    def test_a_release_frees_the_name_and_is_confirmed(self, machine):
        ann = machine.offline("ann")
        machine.call("obey", wire.Rename(ann.id, None))
        confirmed = machine.told(wire.Name)[-1]
        assert (confirmed.agent_id, confirmed.name) == (ann.id, None)
        assert machine.register("s2", "ann").agent.id != ann.id

    def test_a_live_session_whose_name_is_released_carries_on_as_a_new_agent(self, machine):
        session = machine.register("s1", "ann")
        released, adapter = session.agent, machine.connect(session)
        machine.call("obey", wire.Rename(released.id, None))
        assert session.is_live and session.agent.id != released.id and not machine.resolve("ann")
        assert machine.roster()[session.agent.name].push and not adapter.has_hung_up


class TestSweeping:
    def test_a_session_whose_process_has_ended_goes_offline(self, machine):
        machine.register("s1", "ann")
        adapter = machine.connect(session := machine.register("s2", "bob"))
        machine.running.remove(session.process)
        machine.call("sweep")
        assert machine.present() == ["ann"] and adapter.has_hung_up
        assert machine.roster()["bob"].status == "offline"

    def test_a_puller_that_has_gone_quiet_is_published_as_offline_once(self, machine):
        script = machine.call("pull_as", "script", "/project")
        machine.call("sweep")
        assert machine.roster()["script"].status == "idle"
        script.pulled_at -= limits.PULLER_OFFLINE_SECONDS
        machine.call("sweep")
        assert machine.roster()["script"].status == "offline"
        machine.call("sweep")
        assert machine.roster() == {}
