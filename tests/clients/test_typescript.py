"""The official TypeScript client, from the 401 to a tool call and a refresh."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.clients.packages import CLIENT, cache, program
from tests.support.basics import TIMEOUT
from tests.support.mesh import Mesh
from tests.support.oauth import Publisher, allow, signed_in

HERE = Path(__file__).parent
CALLBACK = "http://localhost:49152/callback"


@pytest.fixture(scope="module")
def mesh(ready_ledger, tmp_path_factory):
    with Publisher(tmp_path_factory.mktemp("site")) as site:
        trusting = {"SSL_CERT_FILE": site.certificate, "PYTHONPATH": str(HERE / "public_loopback")}
        with Mesh(TRANSIT_OAUTH="true", **trusting) as mesh:
            mesh.site = site
            yield mesh
        site.shutdown()


@pytest.mark.parametrize("way", ["registration", "document"])
def test_it_connects_calls_and_refreshes(mesh, way):
    metadata = {"client_name": "TypeScript", "redirect_uris": ["http://localhost/callback"]}
    document = [mesh.site.publish(metadata, "127.0.0.1")] if way == "document" else []
    command = [program("node"), HERE / "typescript_client.mjs", CLIENT.folder(cache()), f"{mesh.url}/mcp", CALLBACK]
    with subprocess.Popen([*command, *document], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:
        back = allow(signed_in(mesh), client.stdout.readline().strip(), name=way)
        seen = json.loads(client.communicate(back, 3 * TIMEOUT)[0])

    assert seen["addresses"] == [f"{way}@guest"] * 2
    assert seen["requests"][:2] == ["401 /mcp", "200 /.well-known/oauth-protected-resource/mcp"]
    assert seen["requests"][-3:] == ["401 /mcp", "200 /oauth/token", "200 /mcp"]
    assert ("201 /oauth/register" in seen["requests"]) == (not document)
    assert (seen["clientId"] in document) == bool(document)
    before, after = seen["tokens"]
    assert before["access_token"] != after["access_token"] and before["refresh_token"] != after["refresh_token"]
