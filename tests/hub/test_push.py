"""The dispatcher pushes each agent's deliveries in order, a window at a time."""

import pytest

from mesh.hub.hosts.push import Dispatcher, Lane
from mesh.ledger.db import wakeups
from mesh.ledger.delivery import due
from mesh.ledger.delivery.receipts import Receipt
from mesh.ledger.integrations import inbound, manage
from mesh.protocol import schedules
from mesh.protocol.adapters.connectors import Event
from mesh.protocol.errors import TransitError
from mesh.protocol.limits import DELIVERY_WINDOW
from mesh.protocol.sockets import wire


class Daemon:
    """Stands where the consumer of a host's link does, and keeps the frames that it is given."""

    def __init__(self, hub):
        self.hub = hub
        self.frames = []
        self.dispatcher = Dispatcher(self.frames.append)

    def report(self, *players, generation=1, partial=False, **more):
        agents = [player.agent for player in players]
        entries = [wire.RosterEntry(agent.name, agent_id=agent.uid, generation=generation, **more) for agent in agents]
        self.dispatcher.follow(wire.Roster(entries, partial), agents)

    def answer(self, player, *ids, **refusal):
        lane = self.dispatcher.lane(player.caller.uid)
        for id in ids:
            self.hub.writer.submit(Receipt(player.caller, id, **refusal), lambda outcome, id=id: lane.answered(id))

    def pushed(self):
        """Lets the hub come to rest, and gives the ids pushed since the last call."""
        self.hub.settle()
        self.last = [frame for frame in self.frames if isinstance(frame, wire.Deliver)]
        self.told_of_quiet = [frame.held for frame in self.frames if isinstance(frame, wire.QuietHeld)]
        self.frames.clear()
        return [frame.id for frame in self.last]


@pytest.fixture
def daemon(hub, bob):
    daemon = Daemon(hub)
    daemon.report(bob)
    assert daemon.pushed() == []
    return daemon


@pytest.fixture
def send(hub, ann):
    """Submits sends to the writer, and gives their ids."""

    def send(count=1, to="bob@beta", **arguments):
        requests = [ann.outgoing(to, str(n), arguments) for n in range(count)]
        for request in requests:
            hub.writer.submit(request, lambda outcome: None)
        return [request.id for request in requests]

    return send


def without_its_wakeup(hub, work):
    wakeups.subscribe(lambda change: None)
    outcome = work()
    wakeups.subscribe(hub.writer.hear)
    return outcome


def test_what_waited_and_what_comes_during_the_first_refill_go_once_and_in_order(hub, ann, bob, send):
    ids = [ann.tell(bob), *send()]
    daemon = Daemon(hub)
    daemon.report(bob)
    ids += send(2)
    assert daemon.pushed() == ids
    assert [frame.seq for frame in daemon.last] == [1, 2, 3, 4]


def test_a_lane_that_is_caught_up_pushes_without_asking_the_ledger(daemon, send, monkeypatch):
    monkeypatch.setattr(due, "due_for", lambda *arguments: 1 / 0)
    ids = send(3)
    assert daemon.pushed() == ids


def test_no_more_than_a_window_is_in_flight_and_each_receipt_frees_a_slot(daemon, bob, send):
    ids = send(DELIVERY_WINDOW + 5)
    assert daemon.pushed() == ids[:DELIVERY_WINDOW]
    daemon.answer(bob, *ids[:2])
    assert daemon.pushed() == ids[DELIVERY_WINDOW : DELIVERY_WINDOW + 2]
    daemon.answer(bob, *ids[2:DELIVERY_WINDOW])
    assert daemon.pushed() == ids[DELIVERY_WINDOW + 2 :]


def test_a_full_window_holds_up_no_other_agent(daemon, cat, send):
    daemon.report(cat, partial=True)
    for_bob = send(DELIVERY_WINDOW + 1)
    for_cat = send(to="cat@beta")
    assert set(daemon.pushed()) == {*for_bob[:DELIVERY_WINDOW], *for_cat}


def test_a_delivery_that_is_put_off_holds_back_later_ones_until_its_time(hub, daemon, bob, send):
    [first] = send()
    assert daemon.pushed() == [first]
    daemon.answer(bob, first, refusal="draft_busy")
    assert daemon.pushed() == []
    [second] = send()
    hub.let_pass(1)
    assert daemon.pushed() == []
    hub.let_pass(1)
    assert daemon.pushed() == [first, second]


def test_a_refused_delivery_keeps_its_place_though_it_is_due_again_before_the_refill(
    hub, daemon, ann, bob, send, monkeypatch
):
    monkeypatch.setattr(schedules, "HOLD_SECONDS", 0)  # as when the writer is seconds behind
    [first] = send()
    assert daemon.pushed() == [first]
    second = without_its_wakeup(hub, lambda: ann.tell(bob))
    daemon.answer(bob, first, refusal="busy")
    assert daemon.pushed() == [first, second]


def test_a_new_generation_gets_again_what_has_no_receipt(daemon, bob, send):
    first, second = send(2)
    daemon.pushed()
    daemon.answer(bob, first)
    daemon.report(bob, generation=1)
    assert daemon.pushed() == []
    daemon.report(bob, generation=2)
    assert daemon.pushed() == [second]
    assert daemon.last[0].generation == 2


def test_a_message_that_the_daemon_has_offered_itself_is_not_pushed(daemon, bob, send):
    offered, other = send(2)
    daemon.dispatcher.lane(bob.caller.uid).already_offered(offered)
    assert daemon.pushed() == [other]


@pytest.mark.parametrize("end", [Daemon.report, lambda daemon: daemon.dispatcher.close()], ids=["roster", "link"])
def test_a_closed_lane_pushes_nothing_not_even_from_a_refill_under_way(hub, daemon, ann, bob, send, end):
    without_its_wakeup(hub, lambda: ann.tell(bob))
    daemon.dispatcher.refill({bob.agent.pk})
    end(daemon)
    send()
    assert daemon.pushed() == []
    assert not hub.wakeups._subscribers


def test_the_sweep_makes_up_for_a_lost_wakeup(hub, daemon, ann, bob):
    missed = without_its_wakeup(hub, lambda: ann.tell(bob))
    assert daemon.pushed() == []
    daemon.dispatcher.refill(due.agents_with_work())
    assert daemon.pushed() == [missed]


def test_a_delivery_does_not_overtake_one_whose_wakeup_was_lost(hub, daemon, ann, bob, send):
    ids = [without_its_wakeup(hub, lambda: ann.tell(bob)), *send()]
    assert daemon.pushed() == ids


def test_a_wakeup_from_another_process_leads_to_a_refill(hub, daemon, ann, bob):
    id = without_its_wakeup(hub, lambda: ann.tell(bob))
    hub.wakeups.publish(wakeups.Change(wakeups.ENTRIES, [bob.agent.pk]))
    assert daemon.pushed() == [id]


def test_a_lane_outlives_a_refill_that_fails(hub, daemon, ann, bob, send, monkeypatch):
    def fail(*arguments):
        raise TransitError("hub_unavailable", "The database is away.")

    missed = without_its_wakeup(hub, lambda: ann.tell(bob))
    with monkeypatch.context() as outage:
        outage.setattr(due, "due_for", fail)
        daemon.dispatcher.refill({bob.agent.pk})
        assert daemon.pushed() == []
    ids = [missed, *send()]
    assert daemon.pushed() == ids


def test_a_reminder_waits_while_the_agent_is_busy_but_new_mail_does_not(hub, daemon, beta, bob, send, settings):
    manage.add("ingest", "site", "bob@beta", {})
    [(_, event)] = inbound.ingest(manage.find_integration("site"), [Event("e1", "c1", "hello")])
    assert daemon.pushed() == [event]
    daemon.answer(bob, event)
    beta.report(bob, "busy")
    daemon.report(bob)
    assert daemon.pushed() == []

    hub.let_pass(settings.TRANSIT["redelivery_seconds"] + 1)
    direct = send()
    assert daemon.pushed() == direct
    beta.report(bob, "idle")
    daemon.report(bob)
    assert daemon.pushed() == [event]
    assert daemon.last[0].redelivery == 1


def test_a_daemon_that_knows_no_quiet_messages_gets_them_just_before_one_that_wakes(daemon, send):
    quiet = send(2, wake=False)
    assert (daemon.pushed(), daemon.told_of_quiet) == ([], [])
    waking = send()
    assert daemon.pushed() == quiet + waking


@pytest.mark.parametrize("keeps_quiet", [False, True])
def test_any_number_of_unanswered_quiet_messages_go_ahead_of_one_that_wakes(daemon, bob, send, keeps_quiet):
    daemon.report(bob, generation=2, keeps_quiet=keeps_quiet)
    assert (daemon.pushed(), daemon.told_of_quiet) == ([], [False])
    quiet = send(700, wake=False)
    first = daemon.pushed()
    assert (first, daemon.told_of_quiet) == (quiet[:DELIVERY_WINDOW] if keeps_quiet else [], [True])
    waking = send()
    assert first + daemon.pushed() == quiet + waking
    assert ([frame.wake for frame in daemon.last[-2:]], daemon.told_of_quiet[-1]) == ([False, True], False)


def test_a_message_that_comes_during_a_refill_releases_the_quiet_ones(hub, ann, bob, send):
    quiet = ann.tell(bob, wake=False)
    daemon = Daemon(hub)
    daemon.report(bob)
    waking = send()
    assert daemon.pushed() == [quiet, *waking]


def test_a_quiet_message_that_stays_at_the_hub_costs_no_refill(daemon, send, monkeypatch):
    refills = []
    monkeypatch.setattr(Lane, "refill", refills.append)
    send(wake=False)
    assert (daemon.pushed(), refills) == ([], [])


def test_the_sweep_finds_a_quiet_message_once(hub, daemon, ann, bob):
    daemon.report(bob, generation=2, keeps_quiet=False)
    daemon.pushed()
    without_its_wakeup(hub, lambda: ann.tell(bob, wake=False))
    for told in ([True], []):
        daemon.dispatcher.refill_if_behind(due.newest_quiet())
        assert (daemon.pushed(), daemon.told_of_quiet) == ([], told)


def test_the_daemon_is_told_which_deliveries_count_against_the_wake_limit(daemon, bob, send, settings):
    settings.TRANSIT = settings.TRANSIT | {"wake_limit": 1}
    daemon.report(bob, generation=2, keeps_quiet=True)
    send(2)
    daemon.pushed()
    assert [(frame.wake, frame.counted) for frame in daemon.last] == [(True, True), (False, False)]
