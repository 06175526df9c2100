"""A guest's ways in: its commands, `/mcp`, the wake stream and the directory."""

import asyncio
import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client import session as mcp_session
from mcp.client.streamable_http import streamable_http_client
from mcp_types.version import LATEST_PROTOCOL_VERSION, OLDEST_SUPPORTED_VERSION

from tests.support.agents import Guest
from tests.support.basics import TIMEOUT, TRANSIT, unique, until
from tests.support.http import fetch, open_url

WAKE = [b"event: wake\n", b"data: {}\n"]


@pytest.fixture
def bob(mesh):
    return mesh.beta.bare_agent()


@pytest.fixture(scope="module")
def guest(shared_mesh):
    return shared_mesh.guest()


def wake_stream(guest):
    return open_url(f"{guest.url}/api/wake", headers=guest.headers)


def events(stream):
    return (line for line in stream if line.strip() and not line.startswith(b":"))


def test_a_token_is_stored_only_as_a_hash_and_the_printed_configuration_works(mesh, bob):
    name = unique("ci")
    printed = mesh.hub.run(
        "agent", "add", f" {name.upper()}@Guest", "--permissions", "Send, inbox", "--contact", bob.address, "--listed"
    ).stdout.decode()
    server = json.loads(printed[printed.index("{") : printed.rindex("}") + 1])["mcpServers"]["transit"]
    token = server["headers"]["Authorization"].removeprefix("Bearer ")
    guest = Guest(server["url"].removesuffix("/mcp"), f"{name}@guest", token)

    assert guest.whoami()["permissions"] == ["send", "inbox"]
    guest.send_message(to=bob.address, message="hello")
    assert bob.receive().attrs["from"] == guest.address
    assert not any(token.encode() in file.read_bytes() for file in mesh.hub.data.glob("ledger.*"))
    assert json.loads(fetch(f"{mesh.url}/api/directory")[1]) == {"agents": [{"address": guest.address}]}

    mesh.hub.cli("agent", "set", name, "--no-listed", "--permissions", "send")
    assert json.loads(fetch(f"{mesh.url}/api/directory")[1]) == {"agents": []}
    assert guest.refusal("check_inbox") == "forbidden"
    assert wake_stream(guest).status == 403


def test_a_mistake_in_add_makes_no_guest(mesh):
    assert "not a permission" in mesh.hub.fails("agent", "add", "typo", "--permissions", "sned")
    assert "no agent nobody@beta" in mesh.hub.fails("agent", "add", "typo", "--contact", "nobody@beta")
    assert "typo@guest" not in [each["address"] for each in mesh.hub.cli("agent", "list")["agents"]]


def test_the_operator_decides_a_request(mesh, guest, bob):
    request = guest.request_contact(address=bob.address, note="about the API")["request_id"]
    assert request in [each["request_id"] for each in mesh.hub.cli("contact", "list")["incoming"]]
    assert mesh.hub.cli("contact", "accept", request) == {"request_id": request, "state": "accepted"}
    assert bob.address in guest.list_contacts()["contacts"]


def test_mcp_wants_a_token_and_the_hub_s_own_host_and_origin(mesh, guest):
    url, call = f"{mesh.url}/mcp", b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "whoami"}}'
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        with open_url(url, call, headers) as response:
            assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert fetch(url, call, guest.headers | {"Host": "other.example"})[0] == 400
    assert fetch(url, call, guest.headers | {"Origin": "https://other.example"})[0] == 403
    assert fetch(url, None, guest.headers)[0] == 405
    assert fetch(url, b"{not json", guest.headers)[0] == 400
    assert json.loads(fetch(url, call, guest.headers)[1])["result"]["structuredContent"]["address"] == guest.address


@pytest.mark.parametrize("revision", [OLDEST_SUPPORTED_VERSION, LATEST_PROTOCOL_VERSION])
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_the_official_client_is_served(mesh, guest, monkeypatch, transport, revision):
    # The client has no option for the revision that its handshake asks for.
    monkeypatch.setattr(mcp_session, "LATEST_HANDSHAKE_VERSION", OLDEST_SUPPORTED_VERSION)
    stdio = StdioServerParameters(command=TRANSIT, args=["mcp"], env=mesh.beta.env({"TRANSIT_AGENT_NAME": "puller"}))

    async def converse():
        async with httpx2.AsyncClient(headers=guest.headers, trust_env=False, timeout=TIMEOUT) as http:
            server = stdio if transport == "stdio" else streamable_http_client(f"{mesh.url}/mcp", http_client=http)
            async with Client(server, mode="auto" if revision == LATEST_PROTOCOL_VERSION else "legacy") as client:
                assert client.protocol_version == revision
                assert "send_message" in [tool.name for tool in (await client.list_tools()).tools]
                address = (await client.call_tool("whoami", {})).structured_content["address"]
                assert address == ("puller@beta" if transport == "stdio" else guest.address)
                sent = await client.call_tool("send_message", {"to": address, "message": "note to self"})
                waited = await client.call_tool("wait_for_message", {})
                assert sent.structured_content["id"] in waited.content[0].text
                refused = await client.call_tool("whoami", {"from": "somebody"})
                assert refused.is_error and refused.structured_content["error"]["code"] == "invalid_argument"

    asyncio.run(converse())


def test_rotation_ends_the_old_token_s_stream_and_wait_and_keeps_the_inbox(mesh, bob):
    guest = mesh.guest("--contact", bob.address)
    with wake_stream(guest) as stream, ThreadPoolExecutor() as pool:
        lines = events(stream)
        assert [next(lines), next(lines)] == WAKE
        bob.send_message(to=guest.address, message="secret")
        assert [next(lines), next(lines)] == WAKE
        wait = pool.submit(guest.refusal, "wait_for_message", after=1, timeout_seconds=TIMEOUT)
        rotated = Guest(mesh.url, guest.address, mesh.hub.cli("agent", "rotate", guest.address)["token"])
        assert list(lines) == []
        assert wait.result() == "unauthorized"
    assert guest.post("tools/list", {})[0] == wake_stream(guest).status == 401
    assert rotated.bodies() == ["secret"]
    mesh.hub.cli("agent", "revoke", guest.address)
    assert rotated.post("tools/list", {})[0] == 401


def test_a_guest_holds_eight_streams_and_gets_a_closed_one_back(mesh, guest):
    guest.url = mesh.process_url
    with contextlib.ExitStack() as held:
        streams = [held.enter_context(wake_stream(guest)) for _ in range(9)]
        assert [stream.status for stream in streams] == [200] * 8 + [429]
        streams[0].close()
        until(lambda: held.enter_context(wake_stream(guest)).status == 200, "a free place")


def test_a_block_holds_on_one_host_while_the_hub_is_away(own_mesh):
    beta = own_mesh.host("beta")
    blocker, pest = beta.bare_agent(), beta.bare_agent()
    blocker.block_contact(address=pest.address)
    assert pest.refusal("send_message", to=blocker.address, message="hi") == "contact_required"
    own_mesh.hub.kill()
    until(lambda: not pest.whoami()["connected"], "the link to drop")
    assert pest.refusal("send_message", to=blocker.address, message="hi") == "contact_required"
    assert blocker.refusal("send_message", to=pest.address, message="hi") == "contact_required"
