"""Every harness asks its user about exactly the tools that the catalogue flags."""

import contextlib
import io
import json
import shutil
import subprocess
from unittest import mock

import pytest

from adapters.harnesses import installer_for
from adapters.harnesses.copilot.hooks import answer_hook
from adapters.harnesses.installing.installation import install
from adapters.harnesses.installing.installer import Launch
from adapters.harnesses.installing.user_files import read_settings
from mesh.client.folder import DataFolder
from mesh.protocol.tools import TOOLS

CALL_EACH_TOOL = """
const tools = [];
(await import(process.argv[1])).default({ on() {}, registerTool: (tool) => tools.push(tool) });
const outcomes = {};
for (const tool of tools) {
  const outcome = (outcomes[tool.name] = {});
  const confirm = (_title, question) => ((outcome.question = question), false);
  const call = tool.execute("call", { room: "ops" }, undefined, undefined, { hasUI: true, ui: { confirm } });
  outcome.error = await call.catch((error) => error.message);
}
console.log(JSON.stringify(outcomes));
"""
PREPARE_A_CALL = """
const tools = {};
(await import(process.argv[1])).default({ on() {}, registerTool: (tool) => (tools[tool.name] = tool) });
const { label, prepareArguments } = tools.transit_read_inbox;
console.log(JSON.stringify([label, prepareArguments({ after: -1, limit: null, wait_for_previous: true, typo: 0 })]));
"""
CONFIGURE = """
const hooks = (await import(process.argv[1])).Transit({ client: {}, directory: "/project" });
const config = {};
await hooks.config(config);
await hooks.dispose();
console.log(JSON.stringify(config.permission));
"""


def node(script, module):
    if not shutil.which("node"):
        pytest.skip("needs Node.js")
    command = ["node", "--input-type=module", "--eval", script, module]
    return json.loads(subprocess.run(command, capture_output=True, check=True, timeout=60).stdout)


def claude_asks_about(home):
    allowed = read_settings(home / "settings.json")["permissions"]["allow"]
    return {name for name in TOOLS if f"mcp__plugin_transit_transit__{name}" not in allowed}


def codex_asks_about(home):
    server = read_settings(home / "config.toml")["mcp_servers"]["transit"]
    assert server["default_tools_approval_mode"] == "approve"
    return {name for name, tool in server["tools"].items() if tool == {"approval_mode": "prompt"}}


def copilot_allows(tool):
    event = json.dumps({"hookName": "permissionRequest", "toolName": tool}).encode()
    with mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(event))), contextlib.redirect_stdout(io.StringIO()) as out:
        answer_hook(None)
    return json.loads(out.getvalue() or "{}") == {"behavior": "allow"}


def copilot_asks_about(home):
    assert not any(map(copilot_allows, ["bash", "whoami", "other/whoami", "not-transit/whoami", "transit/unknown"]))
    return {name for name in TOOLS if not copilot_allows(f"transit/{name}")}


def gemini_asks_about(home):
    assert "trust" not in read_settings(home / "settings.json")["mcpServers"]["transit"]
    [rule] = [rule for rule in read_settings(home / "policies/transit.toml")["rule"] if "mcpName" in rule]
    assert (rule["mcpName"], rule["decision"]) == ("transit", "allow")
    return set(TOOLS) - set(rule["toolName"])


def qwen_asks_about(home):
    permissions = read_settings(home / "settings.json")["permissions"]
    assert not set(permissions["ask"]) & set(permissions["allow"])
    assert {f"mcp__transit__{name}" for name in TOOLS} <= {*permissions["ask"], *permissions["allow"]}
    return {rule.removeprefix("mcp__transit__") for rule in permissions["ask"]}


def pi_asks_about(home):
    outcomes = node(CALL_EACH_TOOL, home / "extensions/transit/index.js")
    asked = {name.removeprefix("transit_"): outcome for name, outcome in outcomes.items() if "question" in outcome}
    assert all("has not approved" in outcome["error"] for outcome in asked.values())
    if "join_room" in asked:
        assert asked["join_room"]["question"] == 'Allow join_room with {"room":"ops"}?'
    return set(asked)


def opencode_asks_about(home):
    (home / "package.json").write_text('{"type": "module"}')
    rules = node(CONFIGURE, home / "plugins/transit.js")
    assert next(iter(rules.items())) == ("transit_*", "allow")
    return {name.removeprefix("transit_") for name, rule in rules.items() if rule == "ask"}


ASKS_ABOUT = {
    "claude": claude_asks_about,
    "codex": codex_asks_about,
    "copilot": copilot_asks_about,
    "gemini": gemini_asks_about,
    "kilo": opencode_asks_about,
    "omp": pi_asks_about,
    "opencode": opencode_asks_about,
    "pi": pi_asks_about,
    "qwen": qwen_asks_about,
}


@pytest.mark.parametrize("harness", ASKS_ABOUT)
@pytest.mark.processes
def test_a_tool_that_an_upgrade_flags_is_no_longer_approved(harness, tmp_path, monkeypatch):
    installer = installer_for(harness)
    monkeypatch.setattr(installer, "home", lambda: tmp_path)
    launch = Launch(str(tmp_path / "absent"), DataFolder(tmp_path / "data"))
    flagged = {tool.name for tool in TOOLS.values() if tool.needs_approval}
    assert "accept_contact_request" in flagged and "join_room" not in flagged
    install(installer, launch)
    assert ASKS_ABOUT[harness](tmp_path) == flagged

    monkeypatch.setitem(TOOLS, "join_room", TOOLS["join_room"]._replace(needs_approval=True))
    install(installer, launch)
    assert ASKS_ABOUT[harness](tmp_path) == flagged | {"join_room"}


@pytest.mark.processes
def test_pi_is_given_the_titles_and_no_argument_that_its_own_check_would_refuse(tmp_path, monkeypatch):
    installer = installer_for("pi")
    monkeypatch.setattr(installer, "home", lambda: tmp_path)
    install(installer, Launch(str(tmp_path / "absent"), DataFolder(tmp_path / "data")))
    prepared = node(PREPARE_A_CALL, tmp_path / "extensions/transit/index.js")
    assert prepared == ["Transit: Read the inbox", {"after": -1, "typo": 0}]
