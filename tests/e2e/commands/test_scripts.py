"""What a script can count on."""

import json

from tests.support.agents import HANDSHAKE
from tests.support.basics import has

SETTINGS = {"TRANSIT_SEND_RATE": "0.5"}


def test_calls_piped_into_the_mcp_server_are_answered_before_it_ends(mesh):
    messages = [
        {"id": 1, "method": "initialize", "params": HANDSHAKE},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "check_inbox"}},
    ]
    piped = "".join(json.dumps({"jsonrpc": "2.0"} | message) + "\n" for message in messages)
    done = mesh.beta.run("mcp", stdin=piped.encode(), env={"TRANSIT_AGENT_NAME": "piped"})
    assert json.loads(done.stdout.splitlines()[1])["result"]["structuredContent"]["open"] == 0


def test_a_prompt_retry_gives_the_full_address_of_a_bare_name(mesh):
    ann, bob = mesh.hub.bare_agent(), mesh.beta.bare_agent()
    send = {"to": bob.address.partition("@")[0], "message": "hello"}
    first = ann.send_message(**send)
    assert has(ann.send_message(**send, message_id=first["message_id"]), {"id": first["id"], "to": bob.address})


def test_refused_sends_use_up_none_of_the_rate(mesh):
    ann = mesh.hub.bare_agent()
    assert {ann.refusal("send_message", to="nobody@nowhere", message="hello") for _ in range(15)} == {"no_route"}
