"""The examples of docs/clients.md that need other people's programs."""

import json
import subprocess
import sys

from mesh.protocol.tools import TOOLS
from tests.support.agents import Guest
from tests.support.basics import PROJECT, TIMEOUT
from tests.support.examples import example, output_of, start_as
from tests.support.http import Endpoint
from tests.support.tls import TlsMesh

SKILLS = "skills@1.5.18"
UNWANTED = {"string": "", "array": [], "integer": -1, "number": -1, "boolean": True}


class StrictModel:
    """Asks an agent a question and repeats the answer. As in strict mode, it gives every argument of a tool."""

    def __init__(self, to):
        self._to = to

    def __call__(self, path, body):
        request = json.loads(body)
        self._tools = {tool["name"]: tool for tool in request["tools"]}
        results = [text_of(item["output"]) for item in request["input"] if item.get("type") == "function_call_output"]
        if not results:
            item = self._call("send_message", to=self._to, message="Green?")
        elif "<transit" not in results[-1]:
            item = self._call("wait_for_message", reply_to=json.loads(results[0])["id"])
        else:
            content = [{"type": "output_text", "text": results[-1], "annotations": []}]
            item = {"type": "message", "role": "assistant", "status": "completed", "content": content}
        return 200, {"id": "r", "object": "response", "output": [item | {"id": "i", "call_id": f"c{len(results)}"}]}

    def _call(self, name, **wanted):
        schema = self._tools[name]["parameters"]
        arguments = {each: UNWANTED[schema["properties"][each]["type"]] for each in schema["required"]}
        return {"type": "function_call", "name": name, "arguments": json.dumps(arguments | wanted)}


def text_of(output):
    return output if isinstance(output, str) else output[0]["text"]


def test_the_frameworks_agent_asks_and_is_answered_in_strict_mode(mesh, bob):
    guest, model = mesh.guest("--contact", bob.address), Endpoint(StrictModel(bob.address))
    variables = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "mock", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
    process = start_as(guest, mesh.beta, [sys.executable, "-c", example("from agents import"), "Ask."], **variables)
    question = bob.receive(6 * TIMEOUT)
    assert question.body == "Green?" and "reply_by" not in question.attrs
    bob.send_message(to=guest.address, message="Very green", reply_to=question.id)
    assert "Very green" in output_of(process)
    model.shutdown()

    first = json.loads(model.requests[0][2])
    assert first["instructions"] == (PROJECT / "SKILL.md").read_text()
    assert [tool["name"] for tool in first["tools"] if tool["strict"]] == list(TOOLS)
    assert all(tool["parameters"].get("required", []) == [*tool["parameters"]["properties"]] for tool in first["tools"])


def test_npx_and_python_trust_a_hub_by_its_own_certificate(ready_ledger, tmp_path):
    subprocess.run(["npm", "install", "--prefix", tmp_path, "--ignore-scripts", "--no-audit", SKILLS], check=True)
    mesh = TlsMesh()
    try:
        mesh.serve("--bind", "0.0.0.0")
        certificate = str(mesh.hub.data / "hub-certificate.pem")
        variables = {"CERTIFICATE": certificate, "TRANSIT_URL": mesh.url.replace("http", "https")}
        variables |= {"DO_NOT_TRACK": "1", "npm_config_offline": "true", "npm_config_update_notifier": "false"}
        subprocess.run(["sh", "-c", example("npx skills")], env=mesh.hub.env(variables), cwd=tmp_path, check=True)
        installed = mesh.root / "home-alpha/.claude/skills/transit/SKILL.md"
        assert installed.read_text() == (PROJECT / "SKILL.md").read_text()

        bob = mesh.hub.bare_agent()
        made = mesh.hub.cli("agent", "add", "gus", "--contact", bob.address)
        guest = Guest(variables["TRANSIT_URL"], made["address"], made["token"])
        for command, trust in (
            ([sys.executable, "-c", example("from mcp import"), bob.address, "Well?"], "SSL_CERT_FILE"),
            (["sh", "-c", example("verdict="), "review.sh", bob.address], "TRANSIT_CA"),
        ):
            process = start_as(guest, mesh.hub, command, **{trust: certificate})
            process.stdin.close()
            bob.send_message(to=guest.address, message="yes", reply_to=bob.receive(3 * TIMEOUT).id)
            assert output_of(process) == "yes\n"
    finally:
        mesh.__exit__()
