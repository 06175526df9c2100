"""No guest or host can keep the others from the hub. Each limit is tried at its edge, and just past it."""

import contextlib
import json
import select
import sqlite3
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest
from websockets.exceptions import ConnectionClosed

from mesh.protocol import limits
from mesh.protocol.adapters.connectors import WEBHOOK_BYTES
from tests.support.agents import Refused
from tests.support.basics import TIMEOUT
from tests.support.guests import attach, begin, declare, refusal_of
from tests.support.http import fetch
from tests.support.ingest import event
from tests.support.plain_host import PlainHost


@pytest.fixture
def host(mesh):
    host = PlainHost(mesh)
    with host.socket:
        yield host


def outcome(call, **arguments):
    try:
        return call(**arguments)
    except Refused as refused:
        return refused.code


def wait(rid, agent="eve"):
    return {"t": "rpc", "rid": rid, "method": "wait_for_message", "params": {"timeout_seconds": 600}, "agent": agent}


@contextlib.contextmanager
def index_held_back(mesh, guest):
    """Sends the guest a needle, and takes the write lock before the index has it."""
    if "TRANSIT_DATABASE_URL" in mesh.settings:
        pytest.skip("it takes SQLite's write lock")
    is_behind = "SELECT 1 FROM mesh_message WHERE id > (SELECT max(up_to) FROM mesh_indexed)"
    with contextlib.closing(sqlite3.connect(mesh.hub.data / "ledger.sqlite3", timeout=TIMEOUT)) as ledger:
        while not (ledger.in_transaction and ledger.execute(is_behind).fetchall()):
            ledger.rollback()
            mesh.hub.cli("send", guest.address, "a needle", "--as-operator")
            ledger.execute("BEGIN IMMEDIATE")
        yield


def test_a_guests_wait_past_its_limit_is_refused_and_its_other_calls_are_not(mesh):
    guest, count = mesh.guest(), limits.WAITS_PER_GUEST + 1
    guest.url = mesh.process_url
    with ThreadPoolExecutor(count) as pool:
        waits = as_completed([pool.submit(outcome, guest.wait_for_message, timeout_seconds=50) for _ in range(count)])
        assert next(waits).result() == "rate_limited"
        assert guest.check_inbox()["open"] == 0
        mesh.hub.cli("send", guest.address, "hello", "--as-operator")
        assert [len(each.result()["entries"]) for each in waits] == [1] * limits.WAITS_PER_GUEST


def test_searches_that_wait_for_the_index_count_against_their_guest_and_hold_up_nobody_else(mesh):
    guest, other, count = mesh.guest(), mesh.guest(), limits.CALLS_PER_AGENT + 1
    with ThreadPoolExecutor(count) as pool:
        with index_held_back(mesh, guest):
            calls = [pool.submit(outcome, guest.search_messages, query="needle") for _ in range(count)]
            searches = as_completed(calls)
            assert next(searches).result() == "rate_limited"
            assert other.check_inbox()["open"] == 0
            assert sum(each.done() for each in calls) == 1
        assert all("entries" in each.result() for each in searches)


def test_one_agents_calls_do_not_use_up_its_hosts_allowance(host):
    host.tell(t="roster", agents=[{"name": "eve"}, {"name": "zed"}])
    host.tell(t="batch", frames=[wait(rid) for rid in range(2000)])
    refused = [host.expect("rpc_result") for _ in range(2000 - limits.CALLS_PER_AGENT)]
    assert {each["rid"] for each in refused} == set(range(limits.CALLS_PER_AGENT, 2000))
    assert {each["error"]["code"] for each in refused} == {"rate_limited"}
    assert "result" in host.rpc("check_inbox", agent="zed")


def test_a_hosts_call_past_its_limit_is_refused_and_others_are_served(mesh, host):
    names = [f"eve{number}" for number in range(limits.CALLS_PER_HOST // 100 + 1)]
    host.tell(t="roster", agents=[{"name": name} for name in names])
    host.tell(t="batch", frames=[wait(rid, names[rid // 100]) for rid in range(limits.CALLS_PER_HOST + 1)])
    refusal = host.expect("rpc_result")
    assert (refusal["rid"], refusal["error"]["code"]) == (limits.CALLS_PER_HOST, "rate_limited")
    assert mesh.beta.bare_agent().check_inbox()["open"] == 0


def test_a_host_that_never_reads_loses_its_link(host):
    refused_call = json.dumps({"t": "rpc", "rid": "x" * (limits.FRAME_BYTES - 1000)})  # Its refusal repeats the rid.
    host.socket.recv_messages.high = 0  # The client thus stops reading, and answers no ping.
    with pytest.raises(ConnectionClosed):
        for _ in range(limits.UNREAD_BYTES_PER_HOST // limits.FRAME_BYTES + 30):
            host.socket.send(refused_call)
        host.rpc("check_inbox")


def test_an_agents_transfer_past_its_limit_is_refused(mesh):
    guest = mesh.guest()
    url = declare(guest, b"content")["url"].replace(mesh.url, mesh.process_url)
    uploads = [begin("PUT", url, {"Content-Length": 7}) for _ in range(limits.TRANSFERS_PER_AGENT + 1)]
    [answered], _, _ = select.select([each.sock for each in uploads], [], [], TIMEOUT)
    attach(mesh.guest(), b"another's")
    for upload in uploads:
        with contextlib.closing(upload):
            if upload.sock is answered:
                assert refusal_of(upload) == (429, "rate_limited")
            else:
                upload.send(b"content")
                assert upload.getresponse().status == 200


def test_a_frame_a_request_and_an_event_may_fill_their_limits(mesh, host):
    guest, source = mesh.guest(), mesh.source(host.address)
    call = json.dumps({"t": "rpc", "rid": 1, "method": "check_inbox", "agent": "eve"})
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).encode()
    for excess, code, statuses in ((0, None, (200, 202)), (1, "body_too_large", (413, 413))):
        host.socket.send(call.ljust(limits.FRAME_BYTES + excess))
        assert host.expect("rpc_result").get("error", {}).get("code") == code
        assert fetch(f"{mesh.url}/mcp", request.ljust(limits.REQUEST_BYTES + excess), guest.headers)[0] == statuses[0]
        assert source.post(event().ljust(WEBHOOK_BYTES + excess))[0] == statuses[1]
