"""MCP's own conformance suite. Each scenario must pass against the hub, and fail once its answers are spoilt.

The other server scenarios are left out:

- `tools-call-simple-text`, `tools-call-error` and those of `input-required-result-*` that pass prove nothing. They
  call a tool that Transit does not have, and take its refusal for a success.
- `server-session-lifecycle` and `server-sse-polling` check nothing of a server without sessions.
- The rest need the suite's own tools, or prompts, resources, completion, logging, tasks or skills.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.clients.packages import program
from tests.clients.proxy import Proxy
from tests.support.basics import TIMEOUT
from tests.support.http import free_port
from tests.support.oauth import Client, allow, signed_in, web

SETTINGS = {"TRANSIT_OAUTH": "true"}
WITH_HANDSHAKE, STATELESS = "2025-11-25", "2026-07-28"


def renaming(old, new):
    return lambda status, body: (status, body.replace(old.encode(), new.encode()))


def answering(old, new):
    return lambda status, body: (new if status == old else status, body)


def accepting_everything(status, body):
    return (200 if status >= 400 else status), body


SCENARIOS = [
    ("server-initialize", WITH_HANDSHAKE, renaming('"serverInfo"', '"other"')),
    ("ping", WITH_HANDSHAKE, renaming('"result":{}', '"error":{"code":-32601,"message":"no"}')),
    ("tools-list", WITH_HANDSHAKE, renaming('"inputSchema"', '"other"')),
    ("tools-list", STATELESS, renaming('"inputSchema"', '"other"')),
    ("dns-rebinding-protection", WITH_HANDSHAKE, accepting_everything),
    ("dns-rebinding-protection", STATELESS, accepting_everything),
    ("server-stateless", STATELESS, accepting_everything),
    ("http-header-validation", STATELESS, accepting_everything),
    ("server-sse-multiple-streams", STATELESS, answering(200, 409)),
    ("caching", STATELESS, renaming('"ttlMs"', '"other"')),
]
NOT_APPLICABLE = {
    # These call the suite's tool `test_missing_capability`.
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    # These list prompts and resources.
    "sep-2549-prompts-list-caching-hints",
    "sep-2549-resources-list-caching-hints",
    "sep-2549-resources-templates-list-caching-hints",
}


@pytest.fixture(scope="module")
def operator(shared_mesh):
    return signed_in(shared_mesh)


@pytest.fixture(scope="module")
def token(shared_mesh, operator):
    return Client(web(shared_mesh.url)).connect(operator).token


def run_suite(*arguments, visit=None):
    """Gives the ids of the checks that passed and of those that did not. `visit` gets each URL that is printed."""
    with tempfile.TemporaryDirectory() as results:
        command = [program("node"), program("conformance"), *map(str, arguments), "--output-dir", results]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as suite:
            try:
                for line in suite.stdout:
                    print(line, end="")
                    if visit and line.startswith("http"):
                        visit(line.strip())
            except BaseException:
                suite.kill()
                raise
        checks = [check for file in Path(results).rglob("checks.json") for check in json.loads(file.read_text())]
    passed = {check["id"] for check in checks if check["status"] == "SUCCESS"}
    return passed, {check["id"] for check in checks if check["status"] in ("FAILURE", "WARNING")} - NOT_APPLICABLE


@pytest.mark.parametrize(("scenario", "revision", "spoil"), SCENARIOS, ids=[f"{s}-{r}" for s, r, _ in SCENARIOS])
def test_a_server_scenario_passes_and_can_fail(mesh, token, scenario, revision, spoil):
    def run(**options):
        with Proxy(mesh.url, token, **options) as proxy:
            chosen = ["--scenario", scenario, "--spec-version", revision, "--timeout", int(3000 * TIMEOUT)]
            return run_suite("server", "--url", f"{proxy.url}/mcp", *chosen)

    passed, failed = run()
    assert passed and not failed
    assert passed & run(spoil=spoil)[1]


def test_both_authorization_scenarios_pass_and_can_fail(mesh, operator):
    port = free_port()
    client = Client(web(mesh.url), redirect_uri=f"http://127.0.0.1:{port}/callback")
    client.register()

    def run(spoil_redirect):
        options = ["--client-id", client.id, "--port", port, "--resource", f"{mesh.url}/mcp"]

        def consent(url):
            web("").get(spoil_redirect(allow(operator, url)))

        return run_suite("authorization", "--url", mesh.url, *options, visit=consent)

    passed, failed = run(lambda url: url)
    assert passed >= {"authorization-server-metadata", "authorization-code-grant"} and not failed
    assert run(lambda url: url.replace("iss=", "iss=other"))[1] == {"authorization-code-grant"}
    with Proxy(mesh.url) as other_issuer:
        assert "authorization-server-metadata" in run_suite("authorization", "--url", other_issuer.url)[1]
