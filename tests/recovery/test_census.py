"""Hub and host agree on who is who once their link is up, whichever of them went back in time."""

import time

import pytest

from mesh.ledger.membership import names
from mesh.models import Agent
from mesh.protocol import limits
from mesh.protocol.ids import new_key
from mesh.protocol.sockets import wire


def rooms(player):
    return [room["room"] for room in player.list_rooms()["rooms"] if room["joined"]]


def offline_role(pair, name):
    pair.end(pair.start(f"earlier-{name}", name))


def notices(player):
    return [(entry["kind"], entry["reply_to"]) for entry in player.entries()]


class TestARestoredHub:
    @pytest.mark.parametrize("features", [wire.FEATURES, ["briefing"]], ids=["census", "0.1.0"])
    @pytest.mark.parametrize("worker_claims_in_the_outage", [False, True])
    def test_two_agents_that_passed_a_name_on_keep_their_own(self, pair, bob, features, worker_claims_in_the_outage):
        worker, lead = pair.start("s1", "worker"), pair.start("s2", "lead")
        pair.player(lead).create_room(name="private", policy="invite")
        bob.tell("lead@alpha", "for the first lead")
        backup = pair.back_up_hub()
        pair.claim(lead, "reviewer")
        if worker_claims_in_the_outage:
            pair.cut()
        pair.claim(worker, "lead")
        pair.restore_hub(backup)
        pair.connect(features)
        holdings = [(each.address, each.bodies(), rooms(each)) for each in map(pair.player, (lead, worker))]
        assert holdings == [("reviewer@alpha", ["for the first lead"], ["#private"]), ("lead@alpha", [], [])]

    def test_names_may_go_round_in_a_circle_between_offline_agents(self, pair, bob):
        one, two = pair.start("s1", "one"), pair.start("s2", "two")
        bob.tell("one@alpha", "for the first")
        backup = pair.back_up_hub()
        pair.claim(one, "spare"), pair.claim(two, "one"), pair.claim(one, "two")
        pair.end(one), pair.end(two)
        pair.restore_hub(backup)
        pair.connect()
        assert (pair.player(one).address, pair.player(one).bodies()) == ("two@alpha", ["for the first"])
        assert {alias.address for alias in pair.player(one).agent.aliases.all()} == {"spare@alpha"}

    def test_a_take_over_holds(self, pair, bob):
        session = pair.start("s1")
        first_address = pair.player(session).address
        offline_role(pair, "dev")
        pair.player(session).create_room(name="team")
        backup = pair.back_up_hub()
        pair.claim(session, "dev")
        pair.restore_hub(backup)
        bob.tell(first_address, "before the host is back")
        pair.connect()
        assert bob.send_message(to=first_address, message="after")["to"] == "dev@alpha"
        dev = pair.player(session)
        assert (dev.bodies(), rooms(dev)) == (["before the host is back", "after"], ["#team"])

    def test_an_address_that_came_and_went_after_the_backup_forwards(self, pair, bob):
        offline_role(pair, "dev")
        backup = pair.back_up_hub()
        first_address = pair.player(pair.start("s1")).address
        pair.claim("s1", "dev")
        pair.restore_hub(backup)
        pair.connect()
        assert bob.send_message(to=first_address, message="hello")["to"] == "dev@alpha"

    def test_a_release_holds_and_the_next_holder_of_the_name_inherits_nothing(self, pair, bob):
        offline_role(pair, "dev")
        waiting = bob.tell("dev@alpha", "private")
        backup = pair.back_up_hub()
        names.release("dev")
        pair.brief()
        newcomer = pair.start("s1", "dev")
        pair.restore_hub(backup)
        pair.connect()
        assert (pair.player(newcomer).address, pair.player(newcomer).bodies()) == ("dev@alpha", [])
        assert notices(bob) == [("undeliverable", waiting)]

    def test_a_name_that_the_operator_gave_and_changed_again_forwards_on_the_host_too(self, pair):
        session = pair.start("s1", "dev")
        pair.cut()
        names.rename("dev", "lead"), names.rename("lead", "chief")
        pair.connect()
        assert pair.names.resolve("lead") is pair.names.holder("chief") is pair.agent(session)

    def test_the_operators_rename_beats_what_the_host_did_meanwhile(self, pair):
        session, rival = pair.start("s1", "dev"), pair.start("s2", "qa")
        pair.cut()
        names.rename("dev", "lead")
        pair.claim(session, "mine"), pair.claim(rival, "lead")
        pair.connect()
        assert pair.player(session).address == "lead@alpha"
        assert pair.player(rival).address == f"{pair.agent(rival).name}@alpha" != "lead@alpha"
        assert not Agent.objects.filter(overridden=True).exists()

    def test_a_retry_is_delivered_if_the_hub_has_lost_the_first_try(self, pair, bob):
        session, key = pair.start("s1", "ann"), new_key(time.time())
        backup = pair.back_up_hub()
        first = pair.send(session, "bob@beta", "once", key)
        assert pair.send(session, "bob@beta", "once", key)["id"] == first["id"] and bob.bodies() == ["once"]
        pair.restore_hub(backup)
        assert pair.send(session, "bob@beta", "once", key)["status"] == "spooled"
        pair.connect()
        assert pair.send(session, "bob@beta", "once", key)["status"] == "committed"
        assert [entry["id"] for entry in bob.entries()] == [first["id"]]


class TestAnOutage:
    def test_what_an_agent_spooled_before_it_was_absorbed_goes_out_as_its_successor(self, pair, bob):
        offline_role(pair, "dev")
        pair.cut()
        pair.send(pair.start("s1"), "bob@beta", "hello")
        pair.claim("s1", "dev")
        pair.connect()
        assert [entry["from"] for entry in bob.entries()] == ["dev@alpha"]
        assert list(Agent.objects.current().filter(host=pair.pk).values_list("address", flat=True)) == ["dev@alpha"]

    def test_mail_for_a_session_that_took_over_a_released_role_is_not_left_waiting(self, pair, bob):
        offline_role(pair, "dev")
        waiting = bob.tell(pair.player(pair.start("s1")))
        pair.cut()
        names.release("dev")
        pair.claim("s1", "dev")
        pair.connect()
        assert notices(bob) == [("undeliverable", waiting)]

    def test_a_link_on_which_nothing_differs_needs_no_correction(self, pair):
        for number in range(60):
            pair.start(f"s{number}")
        pair.cut()
        pair.connect()
        assert [len(frame.agents) for frame in pair.sent_up if isinstance(frame, wire.Records)] == [50, 10, 0]


@pytest.mark.parametrize("hub_is_first", [True, False], ids=["link first", "sessions first"])
@pytest.mark.parametrize("is_lost", [True, False], ids=["lost", "copy"])
class TestAHostThatWentBack:
    @pytest.fixture
    def go_back(self, pair, hub_is_first, is_lost):
        def go_back(copy):
            pair.roll_back_host(None if is_lost else copy, sessions_return=not hub_is_first)
            pair.connect()
            pair.return_sessions()

        return go_back

    def test_a_session_that_it_forgot_gets_its_agent_back(self, pair, bob, go_back):
        copy = pair.copy_host()
        live, ended = pair.start("s1"), pair.start("s2")
        before = [pair.player(each).address for each in (live, ended)]
        for address in before:
            bob.tell(address, f"for {address}")
        pair.end(ended)
        go_back(copy)
        pair.start(ended)
        after = [(pair.player(each).address, pair.player(each).bodies()) for each in (live, ended)]
        assert after == [(address, [f"for {address}"]) for address in before]

    def test_two_agents_that_passed_a_name_on_keep_their_own(self, pair, bob, go_back):
        worker, lead = pair.start("s1", "worker"), pair.start("s2", "lead")
        bob.tell("lead@alpha", "for the first lead")
        copy = pair.copy_host()
        pair.claim(lead, "reviewer"), pair.claim(worker, "lead")
        go_back(copy)
        holdings = [(each.address, each.bodies()) for each in map(pair.player, (lead, worker))]
        assert holdings == [("reviewer@alpha", ["for the first lead"]), ("lead@alpha", [])]

    def test_a_take_over_holds(self, pair, bob, go_back):
        offline_role(pair, "dev")
        first_name = pair.agent(pair.start("s1")).name
        copy = pair.copy_host()
        pair.claim("s1", "dev")
        bob.tell("dev@alpha", "for the role")
        go_back(copy)
        assert (pair.player("s1").address, pair.player("s1").bodies()) == ("dev@alpha", ["for the role"])
        assert pair.names.resolve(first_name) is pair.agent("s1")

    def test_a_session_does_not_keep_the_agent_that_once_had_its_name(self, pair, bob, go_back):
        offline_role(pair, "dev")
        copy = pair.copy_host()
        pair.claim(pair.start("s1", "dev"), "lead")
        bob.tell("lead@alpha", "for the lead")
        pair.start("s2", "dev")
        pair.running = dict(reversed(pair.running.items()))  # The newer session is the first to register again.
        go_back(copy)
        holdings = [(each.address, each.bodies()) for each in map(pair.player, ("s1", "s2"))]
        assert holdings == [("lead@alpha", ["for the lead"]), ("dev@alpha", [])]

    def test_later_changes_are_not_taken_for_repeats(self, pair, go_back):
        session = pair.start("s1", "dev")
        copy = pair.copy_host()
        for name in ("one", "two", "three"):
            pair.claim(session, name)
        go_back(copy)
        pair.end(session)
        pair.call("obey", wire.Rename(pair.agent(session).id, "four"))
        assert [frame.name for frame in pair.sent_up if isinstance(frame, wire.Name)][-1] == "four"
        assert pair.player(session).agent.changed_at == pair.agent(session).changed_at

    def test_a_role_that_it_forgot_goes_to_the_next_session_of_that_name(self, pair, bob, go_back):
        copy = pair.copy_host()
        offline_role(pair, "dev")
        bob.tell("dev@alpha", "for the role")
        pair.running["s1"] = None
        pair._asked_names["s1"] = "dev"
        go_back(copy)
        assert (pair.player("s1").address, pair.player("s1").bodies()) == ("dev@alpha", ["for the role"])


class TestARolledBackHostThatActsAlone:
    def test_an_absorbed_agent_that_is_live_beside_its_successor_is_parted_from_it(self, pair, bob):
        offline_role(pair, "dev")
        first_address = pair.player(pair.start("s1")).address
        copy = pair.copy_host()
        pair.claim("s1", "dev")
        pair.end("s1")
        pair.start("s2", "dev")
        pair.roll_back_host(copy)
        pair.start("s1")
        pair.connect()
        bob.tell("dev@alpha", "for the role"), bob.tell(first_address, "for the session")
        assert [pair.player(each).bodies() for each in ("s1", "s2")] == [["for the session"], ["for the role"]]

    def test_a_name_that_was_claimed_after_the_rollback_holds(self, pair, bob):
        session = pair.start("s1", "dev")
        copy = pair.copy_host()
        pair.claim(session, "lost")
        pair.roll_back_host(copy)
        time.sleep(0.02)  # Stamps are times, and those of the lost past ran ahead by a few milliseconds.
        pair.claim(session, "latest")
        pair.connect()
        assert bob.send_message(to="lost@alpha", message="hello")["to"] == "latest@alpha"

    def test_a_call_that_waits_for_the_census_runs_as_the_right_agent(self, pair):
        offline_role(pair, "dev")
        copy = pair.copy_host()
        pair.claim(pair.start("s1", "dev"), "lead")
        right = pair.agent(pair.start("s2", "dev")).id
        pair.end("s1")
        pair.roll_back_host(copy)
        pair.host.daemon.outbox.add(wire.Rpc(1, "read_inbox", agent_id=pair.agent("s2").id))
        pair.connect()
        assert [frame.agent_id for frame in pair.sent_up if isinstance(frame, wire.Rpc)] == [right]


class TestAgentsThatPull:
    def test_one_that_is_renamed_stays_the_same_agent(self, pair, bob):
        agent = pair.call("pull_as", "script", "/project")
        names.rename("script", "nightly")
        pair.brief()
        assert pair.call("pull_as", "script", "/project") is agent
        assert bob.send_message(to="script@alpha", message="hello")["to"] == "nightly@alpha"

    def test_a_name_that_a_session_has_left_is_free_for_one(self, pair):
        pair.claim(pair.start("s1", "dev"), "lead")
        assert pair.call("pull_as", "dev", "/project") is not pair.agent("s1")


class TestSessionsThatCannotReturn:
    def test_they_are_forgotten_and_their_mail_is_dead(self, pair, bob, monkeypatch):
        automatic, named, live = pair.start("s1"), pair.start("s2", "dev"), pair.start("s3")
        pair.player(automatic).create_room(name="team")
        waiting = bob.tell(pair.player(automatic))
        pair.end(automatic), pair.end(named)
        now = time.time()
        for seconds, kept in ((-60, 3), (60, 2)):
            monkeypatch.setattr(time, "time", lambda seconds=seconds: now + limits.RESUMABLE_SECONDS + seconds)
            pair.call("forget_unresumable")
            assert Agent.objects.current().filter(host=pair.pk).count() == kept
        assert notices(bob) == [("undeliverable", waiting)] and bob.list_rooms()["rooms"][0]["members"] == 0
        pair.copy_host()
        assert pair.host.daemon.spool.query("SELECT id FROM sessions ORDER BY id") == [(named,), (live,)]

    def test_only_the_latest_are_kept(self, pair, monkeypatch):
        monkeypatch.setattr(limits, "RESUMABLE_SESSIONS", 2)
        for id in ("s1", "s2", "s3"):
            pair.end(pair.start(id))
        pair.call("forget_unresumable")
        assert sorted(agent.session_id for agent in pair.names.agents()) == ["s2", "s3"]

    def test_few_of_them_get_posts_and_one_that_returns_is_told_what_it_missed(self, pair, bob, monkeypatch):
        monkeypatch.setattr(limits, "ENDED_AUTOMATIC_MEMBERS", 2)
        bob.create_room(name="team")
        for id in ("s1", "s2", "s3", "s4", "away"):
            pair.player(pair.start(id)).join_room(room="team")
        bob.tell("#team", "for all")
        for id in ("s1", "s2", "s3", "s4"):
            pair.end(id)
        pair.cut()
        bob.tell("#team", "for some"), bob.tell("#team", "and more")
        assert [len(pair.player(id).entries()) for id in ("s1", "s2", "s3", "s4", "away")] == [1, 1, 3, 3, 3]
        pair.start("s1")
        pair.connect()
        bob.tell("#team", "welcome back")
        told = 'Posts are waiting in #team. Read them with read_room(room="#team", after=1).'
        assert pair.player("s1").bodies() == ["for all", told, "welcome back"]


@pytest.mark.parametrize("is_briefed_late", [False, True])
def test_a_name_that_a_restored_rename_by_the_operator_overrules_still_leads_to_its_agent(pair, bob, is_briefed_late):
    session = pair.start("s1", "cat")
    names.rename("cat", "dan")
    backup = pair.back_up_hub()
    pair.brief()
    pair.claim(session, "eve")
    pair.restore_hub(backup)
    pair.connect(is_briefed_late=is_briefed_late)
    bob.tell("eve@alpha")
    assert pair.player(session).bodies() == ["hello"]
