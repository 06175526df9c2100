"""Two daemons on copies of one data folder, and the reconnections that must not be taken for that."""

import json
import shutil

from websockets.frames import Opcode

from mesh.client.enrolment import require_enrolment
from mesh.client.folder import DataFolder
from tests.support.basics import unique, until
from tests.support.mesh import Node
from tests.support.plain_host import open_socket


def state(node):
    return json.loads(node.run("status", "--json").stdout).get("link_state")


def test_one_of_two_clones_stands_back_says_why_and_takes_over_when_the_other_goes(mesh):
    first, twin = mesh.host(unique("cloned")), Node(mesh, unique("twin"))
    ann = mesh.hub.bare_agent()
    first.bare_agent()
    shutil.copytree(first.data, twin.data, ignore=shutil.ignore_patterns("*.sock"))
    twin.start()
    until(lambda: "duplicate" in (state(first), state(twin)), "one to stand back")
    holder, waiting = (first, twin) if state(twin) == "duplicate" else (twin, first)

    until(lambda: holder.cli("status")["duplicated"], "the hub to tell the other")
    for node in (holder, waiting):
        doctor = node.run("doctor")
        assert doctor.returncode and b"Two daemons" in doctor.stdout and b"enroll --force" in doctor.stdout
        assert "Two daemons" in node.log.read_text() and "out of reach" not in node.log.read_text()
    stranded = waiting.bare_session(name="stranded")
    assert stranded.refusal("check_inbox") == "not_set_up"
    assert stranded.refusal("send_message", to=ann.address, message="hello") == "not_set_up"

    holder.kill()
    until(lambda: state(waiting) == "connected", "the take-over")
    ann.send_message(to=waiting.bare_agent().address, message="welcome back")


def test_a_restart_and_a_hello_that_comes_late_are_no_clones(mesh):
    node = mesh.host(unique("single"))
    until(lambda: state(node) == "connected", "the link")
    node.kill()
    node.start()
    until(lambda: node.log.read_text().count("Connected to") == 2, "the link after the restart")

    # Nobody is behind this hello, so it answers none of the hub's pings.
    with open_socket(mesh.url, require_enrolment(DataFolder(node.data)).device_token) as late:
        late.protocol.send_frame = lambda frame, send=late.protocol.send_frame: (
            frame.opcode is Opcode.PONG or send(frame)
        )
        late.send(json.dumps({"t": "hello", "proto": 1}))
        until(lambda: node.log.read_text().count("Connected to") == 3, "the daemon to take its link back")
    assert not node.cli("status")["duplicated"] and "Two daemons" not in node.log.read_text()
