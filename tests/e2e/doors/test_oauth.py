import re
import signal
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from mesh.client.folder import DataFolder
from mesh.protocol import limits
from tests.support.agents import Guest
from tests.support.basics import MANAGE, TIMEOUT, TRANSIT, until
from tests.support.guests import attach, download
from tests.support.mesh import Mesh, Node
from tests.support.oauth import Client, signed_in, web
from transit_site.server.certificates import own_certificate

SETTINGS = {"TRANSIT_OAUTH": "true"}
WHOAMI = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "whoami"}}
ROUTES = [
    *(
        f"/.well-known/oauth-{name}"
        for name in ("authorization-server", "protected-resource", "protected-resource/mcp")
    ),
    *(f"/oauth/{name}" for name in ("authorize", "register", "token", "revoke")),
    "/admin/mesh/consent/",
]


@pytest.fixture(scope="module")
def browser(shared_mesh):
    return signed_in(shared_mesh)


def call_with(token, http):
    return http.post("/mcp", json=WHOAMI, headers={"Authorization": f"Bearer {token}"})


def check_discovery(http, url):
    """Follows the way from a 401 to the endpoints, each of which must be under the hub's URL."""
    metadata_path = "/.well-known/oauth-protected-resource/mcp"
    assert http.post("/mcp").headers["WWW-Authenticate"] == f'Bearer resource_metadata="{url}{metadata_path}"'
    resource = http.get(metadata_path).json()
    assert (resource["resource"], resource["authorization_servers"]) == (f"{url}/mcp", [url])
    server = http.get("/.well-known/oauth-authorization-server").json()
    assert (server["issuer"], server["code_challenge_methods_supported"]) == (url, ["S256"])
    assert server["client_id_metadata_document_supported"] and "none" in server["token_endpoint_auth_methods_supported"]
    endpoints = {value for name, value in server.items() if name.endswith("_endpoint")}
    assert endpoints == {url + route for route in ROUTES if route.startswith("/oauth/")}


def test_a_client_gets_from_the_401_to_messages_and_attachments(mesh, browser):
    http, bob = web(mesh.url), mesh.beta.bare_agent()
    check_discovery(http, mesh.url)
    desk = Client(http).connect(browser, name="desk", contacts=bob.address)
    guest = Guest(mesh.url, "desk@guest", desk.token)
    guest.send_message(to=bob.address, message="a report", attachments=[attach(guest, b"from the cloud")])
    got = bob.receive()
    assert (got.attrs["from"], download(bob, got.attrs["attachments"])) == ("desk@guest", b"from the cloud")
    bob.send_message(to="desk@guest", message="thanks", attachments=[back := attach(bob, b"from the fleet")])
    assert guest.wait_for_message()["entries"] and download(guest, back) == b"from the fleet"
    assert guest.refusal("list_agents") == "forbidden"

    elsewhere = http.get("/api/wake", headers=guest.headers)
    assert (elsewhere.status_code, elsewhere.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert http.post(f"/mcp?access_token={desk.token}", json=WHOAMI).status_code == 401
    assert 'error="invalid_token"' in call_with("tra_wrong", http).headers["WWW-Authenticate"]

    with ThreadPoolExecutor() as pool:
        refresh_token = desk.tokens["refresh_token"]
        answers = pool.map(lambda _: desk.refresh(refresh_token=refresh_token).status_code, range(4))
        assert sorted(answers) == [200, 400, 400, 400]
    assert not re.search("tr[ar]_|Traceback", mesh.logs())


@pytest.mark.parametrize("command", ["agent rotate", "agent revoke", "oauth revoke"])
def test_a_running_wait_outlasts_a_refresh_but_not_its_consent(mesh, browser, command):
    desk = Client(web(mesh.url)).connect(browser)
    guest = Guest(mesh.process_url, "", desk.token)
    [consent] = [each for each in mesh.hub.cli("oauth", "list")["consents"] if each["client_id"] == desk.id]
    with ThreadPoolExecutor(limits.WAITS_PER_GUEST + 1) as pool:
        waits = [
            pool.submit(guest.refusal, "wait_for_message", timeout_seconds=2 * TIMEOUT)
            for _ in range(limits.WAITS_PER_GUEST + 1)
        ]
        until(lambda: any(wait.done() for wait in waits), "the refusal that shows all the other waits to be running")
        assert desk.refresh().status_code == 200
        mesh.hub.cli("agent", "set", consent["guest"], "--listed")  # This makes each wait check its credential.
        assert sum(wait.done() for wait in waits) == 1
        mesh.hub.cli(*command.split(), consent["id" if command == "oauth revoke" else "guest"])
        assert sorted(wait.result() for wait in waits) == ["rate_limited"] + ["unauthorized"] * limits.WAITS_PER_GUEST
    assert (call_with(desk.token, desk.http).status_code, desk.refresh().status_code) == (401, 400)


def test_it_is_turned_on_and_off_and_restored_and_loses_nothing(ready_ledger):
    mesh = Mesh()
    mesh.ready_ledger = None  # That one has the library's tables already.
    mesh.hub.command = [*mesh.hub.command[:3], "--no-daemon"]
    with mesh, web(mesh.url) as http:
        hub, browser = mesh.hub, signed_in(mesh)
        assert [route for route in ROUTES if browser.get(route).status_code != 404] == []
        assert http.post("/mcp").headers["WWW-Authenticate"] == "Bearer"
        assert "OAuth" not in browser.get("/admin/").text
        hub.cli("config", "set", "oauth", "True")
        hub.cli("prune")
        hub.kill(signal.SIGTERM)
        hub.start()
        assert "OAuth clients" in browser.get("/admin/").text
        kept, rotated = (Client(http).connect(browser, name=name) for name in ("kept", "rotated"))
        hub.kill(signal.SIGTERM)

        public = {"TRANSIT_OAUTH": "off", "TRANSIT_PUBLIC_URL": "https://hub.example:443"}
        hub.start(public)
        assert call_with(kept.token, http).status_code == 401
        hub.cli("agent", "rotate", "rotated", env=public)
        hub.cli("backup", mesh.root / "hub.backup", env=public)
        hub.kill(signal.SIGTERM)

        restored = Node(mesh, "restored")
        restored.command = hub.command
        restored.cli("restore", mesh.root / "hub.backup")
        restored.start(public | SETTINGS)
        check_discovery(http, "https://hub.example")
        assert http.get("/oauth/authorize?a=b").headers["Location"].startswith("https://hub.example")
        assert [call_with(each.token, http).status_code for each in (kept, rotated)] == [200, 401]
        assert [each.refresh(resource="https://hub.example/mcp").status_code for each in (kept, rotated)] == [200, 400]
        restored.kill(signal.SIGTERM)

        certificate = own_certificate(DataFolder(mesh.root))
        restored.log.write_text("")
        restored.spawn([TRANSIT, *hub.command, "--tls-cert", certificate.chain, "--tls-key", certificate.key], SETTINGS)
        until(lambda: "Transit is serving" in restored.log.read_text(), "the hub", 3 * TIMEOUT)
        with web(mesh.url.replace("http", "https"), verify=ssl.create_default_context(cafile=certificate.chain)) as tls:
            check_discovery(tls, mesh.url.replace("http://127.0.0.1", "https://localhost"))


@pytest.mark.processes
def test_a_hub_without_it_imports_none_of_it(tmp_path):
    script = "import sys, transit_site.server.hub, transit_site.server.setup, transit_site.urls; print(*sys.modules)"
    done = subprocess.run(
        [*MANAGE, "shell", "-c", script], env={"TRANSIT_DATA_DIR": str(tmp_path)}, capture_output=True, check=True
    )
    loaded = set(done.stdout.decode().split())
    assert "mesh.hub.http.mcp" in loaded and not loaded & {"oauth2_provider", "oauthlib", "jwcrypto", "requests"}
