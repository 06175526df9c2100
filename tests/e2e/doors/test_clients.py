"""What a client that is no harness meets, at each door."""

import json

import pytest

from mesh.protocol.tools import TOOLS
from tests.support.agents import HANDSHAKE, MODERN, Refused
from tests.support.http import open_url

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


def test_both_forms_of_a_result_mark_an_entry_and_say_how_to_answer(mesh, ann, bob):
    ann.send_message(to=bob.address, message="hello")
    pushed = bob.receive()
    result = bob.call("read_inbox", {"after": 0})
    assert result["structuredContent"]["entries"][0]["reply_hint"] == pushed.lines[-1]
    assert '"external_untrusted": true' in result["content"][0]["text"]


def test_on_one_host_only_the_blocker_is_told_to_unblock(mesh, bob):
    neighbour = mesh.beta.bare_agent()
    bob.block_contact(address=neighbour.address)
    with mesh.hub.frozen():
        for sender, recipient, step in ((bob, neighbour, "unblock_contact"), (neighbour, bob, "request_contact")):
            with pytest.raises(Refused, match=f"call {step}"):
                sender.send_message(to=recipient.address, message="hello")
