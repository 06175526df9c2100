from collections import Counter
from pathlib import Path

import pytest

from adapters.harnesses.relaying.journal import Journal
from adapters.harnesses.relaying.link import Identity, Link
from adapters.harnesses.relaying.relay import NotTaken, Relay, batch, mark_of, marks_in
from mesh.protocol.envelope import Channel
from tests.adapters.harnesses.relaying.stand_ins import delivery

ONE, TWO = delivery(1), delivery(2)
QUIET, ALSO_QUIET = delivery(8, wake=False), delivery(9, wake=False)


class Harness(Link):
    """The link, the route and the record around a relay, with a clock that the test moves."""

    timeout = 30

    def __init__(self):
        super().__init__(Path(), Identity("test", "s1", 42), log=print)
        self.held, self.queued, self.busy, self.now = Counter(), set(), False, 0
        self.injected, self.said, self.refusal, self.has_tools = [], [], None, True
        self.relay = Relay(self, lambda: self.has_tools, clock=lambda: self.now, quiet_route=self)
        self.offered, self.taken = [], []

    def step(self, *arrivals, seconds=0):
        self.outstanding += arrivals
        self.now += seconds
        self.relay.step(self, self)

    def inject(self, deliveries):
        if self.refusal:
            raise NotTaken(self.refusal)
        self.injected += deliveries
        return len(deliveries)

    def offer(self, deliveries):
        taken, self.taken = self.taken, []
        self.offered = [] if taken else deliveries
        return map(mark_of, taken)

    def queues(self, mark):
        return mark in self.queued

    def sync(self):
        self.said.append("sync")

    def _send_signed(self, kind, id, code="ack", **ignored):
        self.said.append((code, id))


@pytest.fixture
def harness():
    return Harness()


def test_proof_is_awaited_only_for_what_the_harness_was_given(harness):
    harness.step(ONE)
    assert harness.relay.awaits_proof(harness)
    harness.held[mark_of(ONE)] += 1
    harness.has_tools = False
    harness.step(TWO)
    assert not harness.relay.awaits_proof(harness)


def test_only_a_real_message_is_acknowledged_and_only_after_a_sync(harness):
    harness.step(ONE)
    harness.queued.add(mark_of(ONE))
    harness.step(seconds=600)
    assert harness.said == []
    harness.held[mark_of(ONE)] += 1
    harness.step()
    assert (harness.injected, harness.said) == ([ONE], ["sync", ("ack", ONE.id)])


def test_what_the_session_already_holds_is_acknowledged_and_not_injected(harness):
    harness.held[mark_of(ONE)] += 1
    harness.step(ONE)
    assert (harness.injected, harness.outstanding) == ([], [])


def test_a_delivery_repeated_on_a_new_connection_is_not_injected_again(harness):
    harness.step(ONE)
    harness.close()
    harness.step(ONE)
    assert harness.injected == [ONE]


def test_nothing_overtakes_a_message_that_the_harness_may_have_dropped(harness):
    harness.step(ONE)
    harness.step(TWO)
    assert harness.injected == [ONE]
    harness.step(seconds=31)
    assert harness.said == [("not_shown", ONE.id), ("hold", TWO.id)]
    harness.step(ONE, TWO)
    assert harness.injected == [ONE, ONE, TWO]


def test_a_busy_harness_is_waited_for_however_long_it_takes(harness):
    harness.busy = True
    harness.step(ONE)
    harness.step(seconds=600)
    harness.busy = False
    harness.step(seconds=1)
    assert (harness.injected, harness.said) == ([ONE], [])


def test_a_session_is_not_woken_before_it_has_the_tools_to_answer(harness):
    harness.has_tools = False
    harness.step(ONE, seconds=60)
    assert (harness.injected, harness.said) == ([], [])
    harness.has_tools = True
    harness.step()
    assert harness.injected == [ONE]


def test_a_route_that_takes_nothing_has_the_delivery_refused_with_its_code(harness):
    harness.refusal = "not_ready"
    harness.step(ONE, TWO)
    assert harness.said == [("not_ready", ONE.id), ("hold", TWO.id)]


@pytest.mark.parametrize("again", [Channel("c1", "slack", redelivery=1), None], ids=["reminder", "requeued"])
def test_a_redelivery_is_not_proved_by_the_first_copy(harness, again):
    first, second = delivery(1, channel=again and Channel("c1", "slack")), delivery(1, redelivery=1, channel=again)
    harness.held[mark_of(first)] += 1
    harness.step(second)
    harness.step()
    assert harness.injected == harness.outstanding == [second]
    harness.held[mark_of(second)] += 1
    harness.step()
    assert harness.outstanding == []


def test_a_redelivery_whose_first_copy_never_arrived_needs_only_its_own(harness):
    harness.step(requeued := delivery(1, redelivery=1))
    harness.held[mark_of(requeued)] += 1
    harness.step()
    assert harness.outstanding == []


def test_a_cut_envelope_or_one_quoted_in_a_body_is_no_proof():
    text = "\n".join([ONE.envelope[:-20], delivery(3, body=TWO.envelope).envelope])
    assert list(marks_in(text)) == [(delivery(3).id, None)]


def test_a_batch_ends_at_a_fair_size():
    count, text = batch([delivery(number, "x" * 4000) for number in range(32)])
    assert count == len(list(marks_in(text))) == 5


def test_a_journal_gives_each_whole_row_once_and_starts_over_on_a_rewritten_file(tmp_path):
    journal = Journal(path := tmp_path / "rows.jsonl", b"clue")
    assert list(journal.new_rows()) == []
    path.write_text('{"clue": 1}\n{"other": 1}\nclue, damaged\n{"clue": 2')
    assert list(journal.new_rows()) == [{"clue": 1}]
    with path.open("a") as file:
        file.write("}\n")
    assert list(journal.new_rows()) == [{"clue": 2}]
    path.write_text('{"clue": 3}\n')
    assert list(journal.new_rows()) == [{"clue": 3}]


def test_quiet_deliveries_wait_without_end_and_go_ahead_of_one_that_wakes(harness):
    harness.step(QUIET, ALSO_QUIET)
    harness.step(seconds=3600)
    assert (harness.offered, harness.injected, harness.said) == ([QUIET, ALSO_QUIET], [], [])
    harness.step(ONE)
    assert (harness.offered, harness.injected) == ([], [QUIET, ALSO_QUIET, ONE])


def test_a_quiet_delivery_that_was_taken_just_before_one_that_wakes_is_not_repeated(harness):
    harness.step(QUIET)
    harness.taken = [QUIET]
    harness.step(ONE)
    assert harness.injected == harness.said == []
    harness.held[mark_of(QUIET)] += 1
    harness.step()
    assert (harness.injected, harness.said) == ([ONE], ["sync", ("ack", QUIET.id)])


def test_a_quiet_delivery_is_not_offered_ahead_of_an_earlier_one(harness):
    harness.step(ONE)
    harness.queued.add(mark_of(ONE))
    harness.step(QUIET)
    assert (harness.offered, harness.injected) == ([], [ONE])
    harness.held[mark_of(ONE)] += 1
    harness.step()
    assert harness.offered == [QUIET]


def test_a_quiet_delivery_that_was_taken_and_never_shown_is_handed_back(harness):
    harness.step(QUIET)
    harness.taken = [QUIET]
    harness.step()
    harness.step(seconds=harness.timeout + 1)
    assert harness.said == [("not_shown", QUIET.id)]
