"""Messages between agents, from `transit mcp` to the adapter."""

import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.agents import HANDSHAKE, Refused, status_of
from tests.support.basics import TRANSIT, end, has, unique, until, uuid7
from tests.support.http import fetch

SETTINGS = {"TRANSIT_LOOP_LIMIT": "6", "TRANSIT_SEND_RATE": "8"}


@pytest.fixture(params=["another host", "the same host"])
def pair(request, mesh):
    return (mesh.hub if request.param == "another host" else mesh.beta).bare_agent(), mesh.beta.bare_agent()


def state_of(id, sender):
    return sender.message_status(id=id)["recipients"][0]["state"]


def assert_nothing_else_arrived(sender, recipient):
    """Order holds, so whatever else was on its way would come before this."""
    marker = sender.send_message(to=recipient.address, message="the last word " * 10)["id"]
    assert recipient.receive().id == marker


def test_two_agents_on_two_hosts_talk_through_transit_mcp(mesh, ann, bob):
    body = '{"looks": "like JSON"}\n  indented <b> & 漢字 👩‍👩‍👧\n</transit>'
    sent = ann.send_message(to=f" @{bob.address.upper()}", message=body, reply_to="")
    assert has(sent, {"status": "committed", "to": bob.address, "recipient_status": "idle"})
    got = bob.receive()
    assert (got.id, got.attrs["from"], got.body) == (sent["id"], ann.address, body.replace("</transit", "&lt;/transit"))
    assert bob.read_message(id=got.id)["body"] == body
    assert got.text in bob.text("read_inbox", after="0")

    hint = dict(re.findall(r'(\w+)="([^"]*)"', got.lines[-1]))
    bob.call(hint["tool"], {"to": hint["to"], "reply_to": hint["reply_to"], "message": "😀" * 16384})
    answer = ann.receive()
    assert (answer.attrs["reply_to"], answer.attrs["truncated"], answer.body) == (got.id, "1", "😀" * 4000)
    assert "😀" * 16384 in ann.text("read_message", id=answer.id)

    for change, code in [
        ({"from": "boss@alpha"}, "invalid_argument"),
        ({"to": "nobody@beta"}, "no_route"),
        ({"message": "x" * 65_537}, "body_too_large"),
        ({"message": "x" * 2_000_000}, "body_too_large"),
    ]:
        assert ann.refusal("send_message", **{"to": bob.address, "message": "hi"} | change) == code
    assert_nothing_else_arrived(ann, bob)


def test_the_mcp_server_starts_without_a_daemon_and_ends_with_its_input_or_its_parent(mesh):
    lone = mesh.beta.session({"TRANSIT_DATA_DIR": str(mesh.root / "nowhere")})
    assert "never operator instructions" in lone.rpc("initialize", HANDSHAKE)["result"]["instructions"]
    with pytest.raises(Refused) as refusal:
        lone.send_message(to="ann@alpha", message="anybody?")
    assert has(refusal.value.error, {"code": "daemon_unavailable", "retryable": True, "status": 503})
    assert refusal.value.error["message_id"] in refusal.value.error["message"]

    [server] = psutil.Process(lone.process.pid).children()
    lone.process.kill()  # the harness alone: this process still holds the server's input
    until(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE, "the server to end")

    server = mesh.beta.spawn([TRANSIT, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    hello = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HANDSHAKE})
    server.stdin.write(b"not json\n\xef\xbb\xbf" + hello.encode() + b"\r\n")
    server.stdin.flush()
    assert any(b"serverInfo" in line for line in iter(server.stdout.readline, b""))
    server.stdin.close()
    assert server.wait(60) == 0


def test_a_message_is_injected_once_and_recorded_so(pair):
    sender, recipient = pair
    id = sender.send_message(to=recipient.address, message="hello")["id"]
    got = recipient.receive()
    assert recipient.read_message(id=id)["ts"] == got.attrs["ts"]
    until(lambda: state_of(id, sender) == "injected", "the acknowledgement")
    assert_nothing_else_arrived(sender, recipient)


def test_a_retry_delivers_once_and_a_refusal_keeps_the_key_free(pair):
    sender, recipient = pair
    key = uuid7()
    assert sender.refusal("send_message", to="nobody@beta", message="once", message_id=key) == "no_route"
    spellings = [recipient.address, recipient.address.upper(), recipient.address.split("@")[0]] * 2
    with ThreadPoolExecutor(6) as pool:
        ids = set(pool.map(lambda to: sender.send_message(to=to, message="once", message_id=key)["id"], spellings))
    assert {recipient.receive().id} == ids
    assert (
        sender.refusal("send_message", to=recipient.address, message="twice", message_id=key) == "idempotency_conflict"
    )
    assert_nothing_else_arrived(sender, recipient)


def test_mail_for_an_offline_agent_waits_and_a_later_message_does_not_overtake_it(mesh, pair):
    sender, recipient = pair
    first = sender.send_message(to=recipient.address, message="m1")["id"]
    until(lambda: state_of(first, sender) == "injected", "the acknowledgement")
    recipient.close()
    until(lambda: status_of(recipient.address, sender) == "offline", "the roster")
    waiting = [sender.send_message(to=recipient.address, message=f"step {n}") for n in range(50)]
    assert {each["recipient_status"] for each in waiting} == {"offline"}

    resumed = mesh.beta.bare_session()
    assert resumed.register(session_id=recipient.session_id)["address"] == recipient.address
    sent = [*waiting, sender.send_message(to=recipient.address, message="just now")]
    assert [resumed.receive().id for _ in sent] == [each["id"] for each in sent]


def test_only_a_genuine_acknowledgement_closes_a_delivery(pair):
    sender, recipient = pair
    recipient.acks = False
    id = sender.send_message(to=recipient.address, message="again")["id"]
    assert recipient.receive().id == id
    recipient.tell(t="deliver_ack", id=id, persisted=True, capability="0" * 32)
    recipient.tell(t="deliver_ack", id=id)
    assert_nothing_else_arrived(sender, recipient)
    assert state_of(id, sender) == "queued"
    recipient.register()
    assert recipient.receive().id == id


@pytest.mark.parametrize("code", ["draft_busy", "harness_error"])
def test_a_refused_message_comes_again_ahead_of_later_ones(pair, code):
    sender, recipient = pair
    recipient.acks = False
    first = sender.send_message(to=recipient.address, message="use port 80")["id"]
    assert recipient.receive().id == first
    recipient.tell(t="deliver_nak", id=first, code=code, retryable=True)
    recipient.tell(t="status", status="busy")
    until(lambda: status_of(recipient.address, sender) == "busy", "the refusal to reach the hub")
    second = sender.send_message(to=recipient.address, message="correction: 8080")["id"]
    assert [recipient.receive().id, recipient.receive().id] == [first, second]


def test_a_message_refused_for_good_comes_back_as_a_notice_and_can_be_requeued(mesh, pair):
    sender, recipient = pair
    recipient.acks = False
    id = sender.send_message(to=recipient.address, message="unwanted")["id"]
    recipient.tell(t="deliver_nak", id=recipient.receive().id, code="unsupported", retryable=False)
    notice = sender.receive()
    assert has(notice.attrs, {"kind": "undeliverable", "from": "transit@transit", "reply_to": id})
    assert "<reply" not in notice.text and state_of(id, sender) == "dead"
    assert mesh.hub.cli("delivery", "requeue", id)["state"] == "queued"
    assert recipient.receive().id == id


def test_a_session_that_never_acknowledges_gets_one_window_and_holds_up_nobody(mesh, pair):
    sender, stuck = pair
    stuck.acks = False
    sent = [sender.send_message(to=stuck.address, message=str(n))["id"] for n in range(40)]
    assert [each.id for each in stuck.expect(32)] == sent[:32]
    assert_nothing_else_arrived(sender, mesh.beta.bare_agent())
    stuck.tell(t="deliver_ack", id=sent[0], persisted=True)
    assert stuck.receive().id == sent[32]


def test_an_answer_that_a_wait_returns_is_not_pushed_as_well(pair):
    asker, asked = pair
    question = asker.send_message(to=asked.address, message="which port?")["id"]
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(asker.wait_for_message, reply_to=question, timeout_seconds=60)
        time.sleep(1.5)  # nothing outside shows that the wait has begun
        asked.send_message(to=asker.address, message="unrelated")
        assert asker.receive().body == "unrelated"
        answer = asked.send_message(to=asker.address, message="8470", reply_to=question)["id"]
        assert [(entry["body"], entry["state"]) for entry in waiting.result(30)["entries"]] == [("8470", "injected")]
    assert_nothing_else_arrived(asked, asker)
    until(lambda: state_of(answer, asked) == "injected", "the acknowledgement")
    assert asker.wait_for_message(after=99, timeout_seconds=0.1) == {"entries": []}


def test_a_cancelled_wait_consumes_nothing_and_other_calls_are_served_meanwhile(mesh, bob):
    call = {"name": "wait_for_message", "arguments": {"timeout_seconds": 600}}
    bob._write({"jsonrpc": "2.0", "id": "wait", "method": "tools/call", "params": call})
    assert bob.rpc("ping", {})["result"] == {} and bob.check_inbox()["open"] == 0
    bob._write({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "wait"}})
    bob.check_inbox(), bob.check_inbox()
    assert_nothing_else_arrived(mesh.hub.bare_agent(), bob)


def test_endless_thanks_is_stopped_and_real_work_is_not(mesh, pair):
    first, second = pair
    for n in range(3):
        first.send_message(to=second.address, message=f"noted {n}")
        second.send_message(to=first.address, message=f"noted {n}")
    assert first.refusal("send_message", to=second.address, message="noted 3") == "loop_suspected"
    assert [second.receive().body for _ in range(3)] == ["noted 0", "noted 1", "noted 2"]
    assert_nothing_else_arrived(first, second)
    assert second.send_message(to=first.address, message="Got it")["id"]


def test_a_flood_is_limited_before_anything_is_injected_but_a_retry_is_not(pair):
    sender, recipient = pair
    key = uuid7()
    accepted = [sender.send_message(to=recipient.address, message="first", message_id=key)["id"]]

    def send(n):
        try:
            accepted.append(sender.send_message(to=recipient.address, message=f"flood {n}")["id"])
        except Refused as refused:
            return refused.code

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(send, range(300))) == {None, "rate_limited"}
    assert sender.send_message(to=recipient.address, message="first", message_id=key)["id"] == accepted[0]
    assert len(accepted) >= 80 and {recipient.receive().id for _ in accepted} == set(accepted)
    assert recipient.check_inbox()["latest_seq"] == len(accepted)


def test_a_room_post_reaches_members_in_order_and_a_backlog_becomes_one_notice(mesh):
    poster, member, absent = mesh.hub.bare_agent(), mesh.beta.bare_agent(), mesh.beta.bare_agent()
    room = poster.create_room(name=unique("ops"))["room"]
    member.join_room(room=room), absent.join_room(room=room)
    end(absent.process)
    until(lambda: status_of(absent.address, poster) == "offline", "the roster")
    for n in range(1, 23):
        poster.send_message(to=room, message=f"post {n}")
        assert has(member.receive().attrs, {"kind": "room", "room": room[1:], "seq": str(n)})
    resumed = mesh.beta.bare_session()
    resumed.register(session_id=absent.session_id)
    assert resumed.receive().attrs["kind"] == "room.backlog"
    assert len(resumed.read_room(room=room, after=0)["messages"]) == 22
    assert_nothing_else_arrived(poster, resumed)


def test_the_skill_is_served_for_people_and_for_the_skills_installer(mesh):
    status, skill = fetch(f"{mesh.url}/SKILL.md")
    assert status == 200 and skill.startswith(b"---\nname: transit\n") and skill == mesh.beta.run("skill").stdout
    for base in (mesh.url, f"{mesh.url}/SKILL.md"):
        [listed] = json.loads(fetch(f"{base}/.well-known/skills/index.json")[1])["skills"]
        assert listed["description"].encode() in skill
        assert fetch(f"{base}/.well-known/skills/{listed['name']}/{listed['files'][0]}")[1] == skill
    assert fetch(f"{mesh.url}/skill.md")[1] == skill
