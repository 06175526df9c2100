"""The writer gathers jobs into transactions, and reports them in order."""

import pytest
from django.db import connection

from mesh.hub.writer import Stream
from mesh.ledger.db import wakeups
from mesh.ledger.delivery.receipts import Receipt
from mesh.ledger.membership import presence
from mesh.ledger.messaging.sending import Rejection, Sent
from mesh.models import Message
from mesh.protocol.errors import TransitError


def commit(hub, *jobs):
    """Submits one batch of work, or of pairs of work and its stream. Gives a word for each outcome."""
    outcomes = []
    for job in jobs:
        work, stream = job if type(job) is tuple else (job, None)
        hub.writer.submit(work, outcomes.append, stream)
    hub.settle()
    return [word_for(outcome) for outcome in outcomes]


def word_for(outcome):
    if isinstance(outcome, Rejection):
        return f"rejected: {outcome.error.code}"
    if isinstance(outcome, TransitError):
        return outcome.code
    return "sent" if isinstance(outcome, Sent) else outcome


def commits_for(hub, player):
    """Gives a list that gets the bodies of each commit that adds to this inbox."""
    seen = []
    pk = player.agent.pk
    hub.wakeups.subscribe(wakeups.ENTRIES, pk, lambda change: seen.append([d.message.body for d in change.fresh[pk]]))
    return seen


def test_neighbouring_sends_share_a_commit_and_other_work_comes_between_them(hub, ann, bob):
    commits = commits_for(hub, bob)
    one, two, three = (ann.outgoing("bob@beta", body) for body in "123")
    assert commit(hub, one, two, Message.objects.count, three) == ["sent", "sent", 2, "sent"]
    assert commits == [["1", "2"], ["3"]]


def test_a_receipt_finds_a_message_of_its_own_batch(hub, ann, bob):
    request = ann.outgoing("bob@beta")
    assert commit(hub, Receipt(bob.caller, request.id), request) == [None, "sent"]
    assert bob.entries()[0]["state"] == "injected"


def test_each_commit_reports_its_wakeups_and_then_its_outcomes(hub, ann, bob):
    log = commits_for(hub, bob)
    for name, work in (("a", ann.outgoing("bob@beta", "1")), ("b", list), ("c", ann.outgoing("bob@beta", "2"))):
        hub.writer.submit(work, lambda outcome, name=name: log.append(name))
    hub.settle()
    assert log == [["1"], "a", "b", ["2"], "c"]


def test_a_commit_on_another_thread_wakes_subscribers_on_the_loop(hub, ann, bob):
    commits = commits_for(hub, bob)
    ann.tell(bob, "1")
    assert commits == []
    hub.settle()
    assert commits == [["1"]]


def test_a_bad_job_fails_alone_and_leaves_no_trace(hub, ann, bob):
    commits = commits_for(hub, bob)
    stream = Stream()
    requests = [ann.outgoing(to, str(n)) for n, to in enumerate(["bob@beta", "bob@beta", "nobody@beta", "bob@beta"])]
    requests[1].sent_at = object()  # Nothing notices this until the batch is saved.
    outcomes = commit(hub, *((request, stream) for request in requests))
    assert outcomes == ["sent", "internal", "rejected: no_route", "sent"]
    assert commits == [["0"], ["3"]]
    assert [(entry["seq"], entry["body"]) for entry in bob.entries()] == [(1, "0"), (2, "3")]


def test_a_failing_callback_costs_the_others_nothing(hub, ann, bob):
    hub.writer.submit(ann.outgoing("bob@beta"), lambda outcome: 1 / 0)
    assert commit(hub, ann.outgoing("bob@beta")) == ["sent"]


@pytest.mark.skipif(connection.vendor != "sqlite", reason="it fills the database with a setting of SQLite's")
def test_an_outage_fails_the_rest_of_its_stream_but_no_other(hub, ann, bob):
    def forbid_growth():
        with connection.cursor() as cursor:
            cursor.execute("VACUUM")
            cursor.execute("PRAGMA max_page_count = 1")  # This lasts until the outage closes the connection.

    hit, spared = Stream(), Stream()
    outcomes = commit(
        hub,
        forbid_growth,
        (ann.outgoing("bob@beta", "x" * 60_000), hit),
        (Message.objects.count, hit),
        (ann.outgoing("bob@beta", "overtaking"), hit),
        (ann.outgoing("bob@beta", "unrelated"), spared),
    )
    assert outcomes == [None, "storage_full", "storage_full", "storage_full", "sent"]
    assert commit(hub, (ann.outgoing("bob@beta", "later"), hit)) == ["storage_full"]
    assert bob.bodies() == ["unrelated"]


def test_what_a_replaced_link_sent_is_not_committed_behind_the_next_links(hub, ann, bob, alpha):
    earlier, later = Stream(), Stream()
    earlier.link, later.link = (alpha.pk, alpha.link), (alpha.pk, "link_later")
    assert commit(hub, (ann.outgoing(bob.address, "one"), earlier)) == ["sent"]
    presence.link_up(alpha.pk, "link_later", "test")
    jobs = (ann.outgoing(bob.address, "three"), later), (ann.outgoing(bob.address, "two"), earlier)
    assert commit(hub, *jobs) == ["sent", "hub_unavailable"] and bob.bodies() == ["one", "three"]


def test_a_database_error_that_only_speaks_of_a_full_disk_is_not_taken_for_one(hub):
    def fail():
        with connection.cursor() as cursor:
            cursor.execute('SELECT * FROM "disk is full"')

    assert commit(hub, fail) != ["storage_full"]
