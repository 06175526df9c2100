"""An answer that is lost after the commit, and commands that all want the ledger at once."""

import contextlib
import json
import subprocess

from tests.support.basics import TIMEOUT, TRANSIT, until, uuid7
from tests.support.mesh import Node


def start_together(node, *commands):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    started = [node.spawn([TRANSIT, *command.split(), "--json"], **pipes) for command in commands]
    return [json.loads(process.communicate(timeout=3 * TIMEOUT)[0]) for process in started]


def test_a_send_whose_answer_was_lost_is_retried_under_its_key_even_after_a_crash(mesh):
    ann, bob = mesh.beta.bare_agent(), mesh.hub.bare_agent()
    send = {"to": bob.address, "message": "once", "message_id": uuid7()}
    with contextlib.closing(ann.connect("transit.sock")) as unheard:
        unheard.sendall(json.dumps({"t": "call", "rid": 1, "method": "send_message", "params": send}).encode() + b"\n")
        first = bob.receive().id
    assert ann.send_message(**send)["id"] == first
    mesh.beta.kill()
    mesh.beta.start()
    ann.register()
    assert ann.send_message(**send)["id"] == first
    until(lambda: mesh.beta.cli("status")["spool"] == 0, "the spool")
    assert [entry["id"] for entry in bob.read_inbox(after=0)["entries"]] == [first]


def test_commands_that_write_at_once_all_succeed(mesh):
    answers = start_together(
        mesh.hub, "room create one", "room create two", "host add three", "agent add four", "prune"
    )
    assert [answer for answer in answers if "error" in answer] == []


def test_commands_at_once_on_a_folder_that_is_not_set_up_say_so_and_make_no_ledger(mesh):
    fresh = Node(mesh, "fresh")
    answers = start_together(fresh, "room create one", "host add two", "delivery list")
    assert all("transit serve" in answer["error"]["message"] for answer in answers)
    assert not list(fresh.data.glob("ledger*"))
