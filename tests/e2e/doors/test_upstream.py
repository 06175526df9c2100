"""The frames of the upstream project's daemon, as its source writes and reads them, against a real hub."""

import asyncio
import json
import time

import pytest

from mesh.hub.hosts.consumer import HostConsumer
from mesh.protocol.sockets import wire
from mesh.runtime.links import Pulse
from tests.support.basics import has, unique
from tests.support.guests import attach
from tests.support.http import fetch
from tests.support.ingest import Source
from tests.support.plain_host import PlainHost

FINAL = ("no_route", "not_member", "body_too_large", "reserved_name")


class UpstreamHost(PlainHost):
    def rpc(self, method, params=None, **fields):
        rid = unique("rid")
        self.tell(t="rpc", rid=rid, method=method, params=params or {})
        return self.expect("rpc_result", rid=rid)

    def call(self, method, **params):
        answer = self.rpc(method, {"caller": self.address} | params)
        assert "error" not in answer, answer
        return answer["result"]


@pytest.fixture
def host(mesh):
    host = UpstreamHost(mesh)
    with host.socket:
        yield host


def test_its_agent_reads_and_closes_its_mail_and_gets_the_files(mesh, host):
    guest = mesh.guest()
    mesh.hub.cli("contact", "add", guest.address, host.address)
    file = attach(guest, b"report")
    id = guest.send_message(to=host.address, message="x" * 5000 + " end", attachments=[file])["id"]

    [waiting] = [each for each in host.call("read_inbox") if each["id"] == id]
    assert 'truncated="1"' in waiting["envelope"]
    whole = host.call("read_message_v2", id=id)
    assert " end" in whole["text"] and whole["text"] == host.call("read_message", id=id)
    [attachment] = whole["attachments"]
    assert attachment["size"] == 6 and fetch(attachment["url"]) == (200, b"report")
    host.call("mark_handled", delivery_id=id)
    assert id not in json.dumps(host.call("read_inbox"))


def test_its_agent_answers_a_channel(mesh, host):
    unheard = "reply_url=http://127.0.0.1:9/reply"
    made = mesh.hub.cli("integration", "add", "ingest", unique("site"), "--target", host.address, "--set", unheard)
    id = Source(made).deliver(content="is it up")
    mesh.hub.cli("integration", "pause", made["name"])
    assert "<transit_full " in host.call("read_message_v2", id=id)["text"]
    replied = host.call("chat_reply", delivery_id=id, conversation_id="c1", message="yes", reply_mode="")
    assert has(replied, {"state": "replied", "duplicate": False})


def test_its_agent_uses_rooms_and_the_directory(mesh, host):
    bob, name = mesh.beta.bare_agent(), unique("ops")
    host.call("create_room", room=name, address=host.address, policy="open")
    bob.join_room(room=name)
    id = bob.send_message(to=f"#{name}", message="hello")["id"]

    room = host.call("read_room", room=f"#{name}", limit=500)
    assert has(room, {"name": name, "policy": "open", "sequence": 1})
    assert sorted(member["address"] for member in room["members"]) == sorted([bob.address, host.address])
    [post] = room["messages"]
    assert has(post, {"seq": 1, "id": id, "from": bob.address, "body": "hello"})
    assert abs(post["createdAt"] / 1000 - time.time()) < 3600

    def members():
        listed = host.rpc("list_rooms", {"organization": ""})["result"]
        return next(each["members"] for each in listed if each["room"] == f"#{name}")

    host.call("leave_room", room=name, address=host.address)
    assert members() == 1
    host.call("join_room", room=name, address=host.address)
    assert members() == 2
    agents = host.rpc("list_agents", {"host": host.name, "organization": ""})["result"]
    assert [agent["address"] for agent in agents] == [host.address]
    assert host.rpc("list_agents", {"host": "", "organization": "other"})["error"]["code"] == "not_found"


def test_it_acts_only_as_its_own_agents(mesh, host):
    bob = mesh.beta.bare_agent()
    id = bob.send_message(to=bob.address, message="private")["id"]
    for forged in (bob.address, bob.address.split("@")[0], "operator@transit", "x@guest", "", 5, None):
        for method, params in (
            ("read_message_v2", {"id": id, "caller": forged}),
            ("read_inbox", {"caller": forged}),
            ("create_room", {"room": "taken", "address": forged}),
        ):
            assert host.rpc(method, params)["error"]["status"] in (400, 401, 403), (method, forged)
    assert host.rpc("read_message", {"id": id, "caller": host.address})["error"]["code"] == "not_found"


def test_a_send_that_can_never_go_is_rejected_with_a_code_that_it_takes_as_final(mesh, host):
    bob, guest = mesh.beta.bare_agent(), mesh.guest()
    for nak in (host.send(guest.address), host.send(bob.address, reply_to="nonsense"), host.send("org/bob@beta")):
        assert nak["code"] in FINAL
    assert "is not a message id" in host.send(bob.address, reply_to="nonsense")["error"]


@pytest.mark.parametrize(
    ("features", "quiet_for", "is_dropped"), [([], 40, False), ([], 80, True), (["batch"], 40, True)]
)
def test_its_pace_of_heartbeats_is_enough_and_no_other_daemon_is_given_that_long(features, quiet_for, is_dropped):
    class Socket:
        pulse = Pulse(heard_at=time.monotonic() - quiet_for)

    async def watch():
        consumer = HostConsumer()
        consumer._socket = Socket
        consumer._dialect.note_hello(wire.Hello(1, features=features))
        watching = asyncio.create_task(consumer._end_when_silent())
        await asyncio.sleep(0)
        watching.cancel()
        return consumer.closing

    assert asyncio.run(watch()) == is_dropped
