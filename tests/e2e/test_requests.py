"""Requests between real sessions. tests/ledger/delivery/test_requests.py has the rules."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.agents import status_of
from tests.support.basics import until

SETTINGS = {"TRANSIT_STALL_SECONDS": "1"}


def state(asker, id):
    return asker.message_status(id=id)["request"]["state"]


@pytest.mark.parametrize("host", ["hub", "beta"])
def test_a_progress_note_is_pushed_during_the_wait_that_the_answer_ends(mesh, host):
    ann, bob = mesh.hub.bare_agent(), getattr(mesh, host).bare_agent()
    bob.tell(t="status", status="busy")
    id = ann.send_message(to=bob.address, message="run the tests", expect_reply_seconds=600)["id"]
    assert bob.receive().attrs["reply_by"] == bob.read_message(id=id)["reply_by"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ann.wait_for_message, reply_to=id, timeout_seconds=60)
        bob.send_message(to=ann.address, message="on it", reply_to=id, final=False)
        assert ann.receive().attrs["final"] == "0"
        bob.send_message(to=ann.address, message="green", reply_to=id)
    assert [entry["body"] for entry in waiting.result()["entries"]] == ["green"] and state(ann, id) == "answered"


def test_a_stall_notice_ends_one_wait_of_an_agent_that_pulls(mesh):
    script, bob = mesh.hub.session({"TRANSIT_AGENT_NAME": "script"}), mesh.beta.bare_agent()
    bob.close()
    until(lambda: status_of(bob.address, script) == "offline", "the roster")
    id = script.send_message(to=bob.address, message="look", expect_reply_seconds=600)["id"]
    assert [each["reason"] for each in script.wait_for_message(reply_to=id, timeout_seconds=60)["entries"]] == [
        "offline"
    ]
    assert script.wait_for_message(reply_to=id, timeout_seconds=0)["entries"] == []


@pytest.mark.parametrize("host", ["hub", "beta"])
def test_only_what_no_adapter_has_been_given_is_taken_back(mesh, host):
    ann, bob = mesh.hub.bare_agent(), getattr(mesh, host).bare_agent()
    bob.acks = False
    ids = [ann.send_message(to=bob.address, message=f"{number} " + "x" * 200)["id"] for number in range(33)]
    assert [bob.receive().id for _ in range(32)] == ids[:32]
    assert [ann.cancel_message(id=id)["recipients"][0]["state"] for id in ids[31:]] == ["queued", "dead"]
