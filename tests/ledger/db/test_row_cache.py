"""The writer remembers rows between batches. These tests commit for real, since only a commit makes it keep them."""

import threading
import time

import psycopg
import pytest
from django.db import connection

from mesh.ledger.db import row_cache
from mesh.ledger.db.transactions import atomic
from mesh.ledger.delivery import receipts
from mesh.ledger.membership import names
from mesh.ledger.messaging import sending
from mesh.models import Agent
from mesh.protocol.ids import new_id, new_key
from tests.support.statements import statements

pytestmark = pytest.mark.django_db(transaction=True)


@atomic
def batch(record, items, then=lambda: None):
    with row_cache.in_use():
        outcomes = record(items)
        then()
        return outcomes


def send(sender, to, **options):
    """The address that it reached, or the code of its rejection."""
    [outcome] = batch(
        sending.send_all, [sender.outgoing(to, arguments={"message_id": new_key(time.time())})], **options
    )
    return outcome.to if isinstance(outcome, sending.Sent) else outcome.error.code


def here(change):
    change()


def on_another_connection(change):
    thread = threading.Thread(target=lambda: (change(), connection.close()))
    thread.start()
    thread.join()


@pytest.mark.skipif(connection.vendor != "sqlite", reason="on a shared server, other tests' writes drop the cache")
def test_between_agents_that_it_remembers_a_batch_reads_only_ids_and_keys(ann, bob):
    for _ in range(2):
        send(ann, "bob@beta")
    with statements() as sends:
        send(ann, "bob@beta")
    ids = bob.due()
    batch(receipts.record_all, [receipts.Receipt(bob.caller, ids[0], 0)])
    with statements() as acknowledgements:
        batch(receipts.record_all, [receipts.Receipt(bob.caller, id, 0) for id in ids[1:]])
    assert [len(sends), len(acknowledgements)] == [6, 2]
    assert [(entry["seq"], entry["state"]) for entry in bob.entries()] == [(n, "injected") for n in (1, 2, 3)]


@pytest.mark.parametrize("make", [here, on_another_connection])
def test_whatever_anybody_else_writes_holds_for_the_very_next_batch(make, ann, bob, cat):
    assert [send(ann, "bob@beta") for _ in range(2)] == ["bob@beta"] * 2
    make(lambda: cat.tell(bob))
    send(ann, "bob@beta")
    make(lambda: names.rename("bob@beta", "robert"))
    assert send(ann, "bob@beta") == "robert@beta"
    make(lambda: bob.block_contact(address="ann@alpha"))
    assert send(ann, "robert@beta") == "contact_required"
    assert [entry["seq"] for entry in bob.entries()] == [1, 2, 3, 4, 5]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="on SQLite no two transactions write at once")
def test_a_transaction_that_began_before_a_batch_and_writes_after_it_is_noticed(ann, bob):
    with psycopg.connect(**connection.get_connection_params()) as other:
        other.execute("SELECT txid_current()")
        send(ann, "bob@beta")
        other.execute("UPDATE mesh_agent SET address = 'robert@beta' WHERE address = 'bob@beta'")
    assert send(ann, "bob@beta") == "no_route"


def test_a_batch_that_is_rolled_back_leaves_no_gap(ann, bob):
    send(ann, "bob@beta")
    with pytest.raises(ZeroDivisionError):
        send(ann, "bob@beta", then=lambda: 1 / 0)
    send(ann, "bob@beta")
    assert [entry["seq"] for entry in bob.entries()] == [1, 2]


def test_an_agent_that_a_batch_introduces_is_known_to_the_next(ann, bob):
    assert send(ann, "newcomer@beta") == "no_route"
    newcomer = bob.caller._replace(uid=new_id("ag"), address="newcomer@beta")
    batch(sending.send_all, [sending.Outgoing.from_arguments(newcomer, {"to": "ann@alpha", "message": "hello"})])
    assert send(ann, "newcomer@beta") == "newcomer@beta"


def test_queries_that_differ_only_in_their_filters_have_their_own_answers(bob, beta):
    beta.report(bob, "offline")
    names.release("bob@beta")
    beta.player("bob")

    def count(all_filters):
        return [len(row_cache.fetch(Agent, "address", ["bob@beta"], **filters)) for filters in all_filters]

    assert batch(count, [{"retired_at": None}, {}, {"status": ["busy"]}, {"status": ["idle"]}]) == [1, 2, 0, 1]
