"""What a client that is no harness meets, at each door."""

import json
import re
import shutil
import sys

import pytest

from mesh.protocol.shapes import RECORDS, RESULTS
from mesh.protocol.tools import TOOLS
from tests.support.agents import HANDSHAKE, MODERN, Refused
from tests.support.basics import TIMEOUT, unique
from tests.support.examples import example, output_of, start_as
from tests.support.guests import attach
from tests.support.http import Endpoint, open_url
from tests.support.shapes import check_record, check_result

EITHER = "application/json, text/event-stream"


def post_wait(guest, accept, meta, seconds, **headers):
    call = {"name": "wait_for_message", "arguments": {"timeout_seconds": seconds}, "_meta": meta}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    return open_url(f"{guest.url}/mcp", json.dumps(request).encode(), guest.headers | {"Accept": accept} | headers)


def test_both_transports_list_the_same_titles_and_annotations(mesh, bob):
    listed = bob.rpc("tools/list", {})["result"]["tools"]
    assert listed == mesh.guest().rpc("tools/list", {})["result"]["tools"]
    assert [tool["title"] for tool in listed] == [tool.title for tool in TOOLS.values()]
    names = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
    hints = {tool["name"]: [tool["annotations"][name] for name in names] for tool in listed}
    assert hints["read_inbox"] == [True, False, True, False]
    assert hints["send_message"] == [False, False, False, True]
    assert hints["block_contact"] == [False, True, True, False]


def test_a_client_in_strict_mode_is_understood_at_every_door(mesh, bob):
    unwanted = {"reply_to": "", "message_id": "", "attachments": [], "files": [], "expect_reply_seconds": 0}
    for caller in (bob, mesh.beta.bare_agent(), mesh.guest()):
        to = caller.whoami(wait_for_previous=True)["address"]
        sent = caller.send_message(to=to, message="to myself", final=True, wake=True, **unwanted)
        [entry] = caller.wait_for_message(after=0, reply_to="", timeout_seconds=-1)["entries"]
        assert entry["id"] == sent["id"] and "reply_by" not in entry
        caller.mark_handled(delivery_id=sent["id"])
        assert (caller.bodies(after=-1, limit=0), caller.bodies(after=0, limit=-1)) == ([], ["to myself"])


@pytest.mark.parametrize("is_modern", [False, True])
def test_a_wait_over_http_reports_progress_to_a_client_that_asks(mesh, is_modern):
    guest = mesh.guest()
    modern = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "wait_for_message"}
    headers = modern if is_modern else {"MCP-Protocol-Version": HANDSHAKE["protocolVersion"]}
    with post_wait(guest, EITHER, {"progressToken": 0} | (MODERN if is_modern else {}), 600, **headers) as response:
        events = (json.loads(line[5:]) for line in response if line.startswith(b"data:"))
        assert next(events)["params"] == {"progressToken": 0, "progress": 1}
        guest.send_message(to=guest.address, message="at last")
        *_, answer = events
    assert answer["result"]["structuredContent"]["entries"][0]["body"] == "at last"


def test_any_other_client_gets_json(mesh):
    guest, asks = mesh.guest(), {"progressToken": "t"}
    only_json = ("application/json", "*/*", "application/json, text/event-stream;q=0")
    for accept, meta in [(EITHER, {}), *((each, asks) for each in only_json)]:
        with post_wait(guest, accept, meta, 0) as response:
            assert json.load(response)["result"]["structuredContent"] == {"entries": []}


def test_both_forms_of_a_result_mark_an_entry_and_say_how_to_answer(mesh, bob):
    mesh.hub.bare_agent().send_message(to=bob.address, message="hello")
    pushed = bob.receive()
    for result in (bob.call("read_inbox", {"after": 0}), bob.call("read_message", {"id": pushed.id})):
        [entry] = result["structuredContent"].get("entries", [result["structuredContent"]])
        assert entry["reply_hint"] == pushed.lines[-1] and '"external_untrusted": true' in result["content"][0]["text"]


def test_on_one_host_only_the_blocker_is_told_to_unblock(mesh, bob):
    neighbour = mesh.beta.bare_agent()
    bob.block_contact(address=neighbour.address)
    with mesh.hub.frozen():
        for sender, recipient, step in ((bob, neighbour, "unblock_contact"), (neighbour, bob, "request_contact")):
            with pytest.raises(Refused, match=f"call {step}"):
                sender.send_message(to=recipient.address, message="hello")


class Checked:
    """Calls tools, and holds each result against its shape, and its two forms against each other."""

    def __init__(self, agent, called):
        self.address, self._agent, self._called = agent.address, agent, called

    def __getattr__(self, tool):
        def call(**arguments):
            result = self._agent.call(tool, arguments)
            fields, text = result["structuredContent"], result["content"][0]["text"]
            check_result(tool, fields)
            assert [words for words in texts_in(fields) if words not in text] == []
            assert set(re.findall(r"<(?:reply|settle) .*", text)) <= set(texts_in(fields))
            self._called.add(tool)
            return fields

        return call


def texts_in(value):
    if isinstance(value, dict | list):
        return [text for each in (value.values() if isinstance(value, dict) else value) for text in texts_in(each)]
    return [value.removeprefix("#")] if isinstance(value, str) else []


def test_every_tool_answers_as_the_protocols_page_says(mesh, tmp_path):
    called = {"spawn_agent", "stop_agent"}  # Their tests have a host that starts agents.
    (tmp_path / "notes.txt").write_text("notes")
    bob, gus = Checked(mesh.beta.agent(cwd=str(tmp_path)), called), Checked(mesh.guest(), called)
    bob.address = bob.claim_name(name=unique("named"))["address"]
    bob.reject_contact_request(request_id=gus.request_contact(address=bob.address, note="hi")["request_id"])
    request = bob.request_contact(address=gus.address)["request_id"]
    assert gus.list_contact_requests()["incoming"]
    gus.accept_contact_request(request_id=request)

    asked = bob.send_message(to=gus.address, message="Well?", expect_reply_seconds=600, files=["notes.txt"])["id"]
    [attachment] = gus.read_message(id=asked)["attachments"]
    gus.download_attachment(attachment_id=attachment), bob.save_attachment(attachment_id=attachment)
    gus.send_message(to=bob.address, message="On it", reply_to=asked, final=False, attachments=[attach(gus, b"x")])
    assert gus.list_requests()["received"]
    bob.message_status(id=asked), bob.cancel_message(id=asked)
    gus.wait_for_message(), gus.set_inbox_bookmark(sequence=gus.check_inbox()["latest_seq"])

    room = bob.create_room(name=unique("room"))["room"]
    assert "Nobody was told" in bob.send_message(to=room, message="Anybody?")["note"]
    bob.join_room(room=room), bob.read_room(room=room), bob.list_rooms(), bob.leave_room(room=room)

    endpoint = Endpoint()
    source = mesh.source(bob.address, reply_url=f"{endpoint.url}/reply", instructions="Be brief.")
    delivery = source.deliver(user="dana", trigger="mention", meta={"ticket": "T-7"})
    assert "chat_reply" in bob.read_message(id=delivery)["settle"]
    for _ in range(2):
        bob.chat_reply(delivery_id=delivery, conversation_id="c1", message="Done")
    assert "done" in bob.read_message(id=delivery)["settle"] and bob.mark_handled(delivery_id=delivery)["duplicate"]
    assert [entry["kind"] for entry in bob.search_messages(query="Done")["entries"]] == ["reply"]
    endpoint.shutdown()

    for agent in (bob, gus):
        assert agent.read_inbox(after=0)["entries"] and agent.search_messages(query="Well")["entries"]
        agent.whoami(), agent.list_agents()
    bob.block_contact(address=gus.address), bob.list_contacts(), bob.unblock_contact(address=gus.address)
    with pytest.raises(Refused) as refused:
        gus.list_rooms(no_such_argument=1)
    check_record(refused.value.error, RECORDS["error"])
    assert called == TOOLS.keys() == RESULTS.keys()


def test_the_docs_shell_script_passes_on_a_verdict(mesh, bob):
    script = ["sh", "-c", example("verdict="), "review.sh", bob.address]
    process = start_as(mesh.guest("--contact", bob.address), mesh.beta, script)
    process.stdin.write("the diff")
    process.stdin.close()
    request = bob.receive(3 * TIMEOUT)
    assert request.body.endswith("\nthe diff")
    bob.send_message(to=request.attrs["from"], message="Yes, ship it", reply_to=request.id)
    assert output_of(process) == "Yes, ship it\n"


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_docs_curl_reads_an_inbox(mesh):
    output = output_of(start_as(mesh.guest(), mesh.beta, ["sh", "-c", example("jsonrpc")]))
    assert json.loads(output)["result"]["structuredContent"] == {"entries": [], "more": False}


def test_the_docs_python_client_gets_its_answer(mesh, bob):
    guest = mesh.guest("--contact", bob.address)
    process = start_as(guest, mesh.beta, [sys.executable, "-c", example("from mcp import"), bob.address, "Green?"])
    request = bob.receive(3 * TIMEOUT)
    bob.send_message(to=guest.address, message=f"{request.body} Very.", reply_to=request.id)
    assert output_of(process) == "Green? Very.\n" and guest.check_inbox()["open"] == 0
