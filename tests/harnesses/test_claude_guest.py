import pytest

from tests.harnesses.drivers.claude import Claude
from tests.harnesses.drivers.starting import run_once
from tests.harnesses.model import Call
from tests.harnesses.terminal import until
from tests.support.basics import unique


@pytest.mark.needs("claude")
def test_claude_code_reaches_the_hub_as_a_guest_with_nothing_but_a_token(make_desk, mesh, peer):
    guest = mesh.hub.cli("agent", "add", unique("visitor"), "--contact", peer.address)
    desk = make_desk(Claude, install=False)
    server = [
        "--transport",
        "http",
        "transit",
        f"{mesh.url}/mcp",
        "--header",
        f"Authorization: Bearer {guest['token']}",
    ]
    run_once(desk, ["claude", "mcp", "add", *server]).shows("ended with 0")
    id = peer.send_message(to=guest["address"], message="Is it green?")["id"]
    script = desk.model.when(
        "check-your-mail",
        Call("mcp__transit__read_inbox", {}),
        Call("mcp__transit__send_message", {"to": peer.address, "message": "Green.", "reply_to": id}),
    )

    run_once(desk, ["claude", "--allowedTools", "mcp__transit", "--print", "check-your-mail"])

    assert "Is it green?" in until(lambda: script.results, "the inbox")[0]
    answer = until(lambda: peer.drain(0.1), "the answer")[0]
    assert (answer.attrs["from"], answer.attrs["reply_to"], answer.body) == (guest["address"], id, "Green.")
