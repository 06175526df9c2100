import assert from "node:assert/strict";
import { test } from "node:test";

import { server } from "./opencode/server.js";
import { Sessions } from "./opencode/sessions.js";
import settings from "./settings.js";

async function configured(config) {
  const hooks = server({ client: {}, directory: "/project" }, settings);
  await hooks.config(config);
  await hooks.dispose();
  return config;
}

test("the MCP server is added beside the user's, with the installed data folder", async () => {
  const { mcp } = await configured({ mcp: { mine: {} } });
  assert.deepEqual(Object.keys(mcp), ["mine", "transit"]);
  assert.deepEqual(mcp.transit.command.slice(1), ["-E", "-P", "transit", "mcp"]);
  assert.deepEqual(mcp.transit.environment, { TRANSIT_DATA_DIR: settings.folder });
});

test("a user can turn it off", async () => {
  const { mcp } = await configured({ mcp: { transit: { enabled: false } } });
  assert.equal(mcp.transit.enabled, false);
});

test("Transit's rules beat the user's general ones, and yield to theirs for Transit", async () => {
  const { permission } = await configured({ permission: { transit_send_message: "ask", "*": "ask" } });
  assert.deepEqual(Object.entries(permission), [
    ["*", "ask"],
    ["transit_*", "allow"],
    ["transit_spawn_agent", "ask"],
    ["transit_stop_agent", "ask"],
    ["transit_accept_contact_request", "ask"],
    ["transit_send_message", "ask"],
  ]);
});

test("denying all of Transit's tools denies those that need approval too", async () => {
  const { permission } = await configured({ permission: { "transit_*": "deny" } });
  assert.deepEqual(permission, {
    "transit_*": "deny",
    transit_spawn_agent: "deny",
    transit_stop_agent: "deny",
    transit_accept_contact_request: "deny",
  });
});

test("a subagent's dialog blocks its session until it is answered or interrupted", async () => {
  const sessions = new Sessions();
  sessions.remember({ id: "root" });
  sessions.remember({ id: "child", parentID: "root" });
  await sessions.openDialog({ id: "one", sessionID: "child", permission: "bash", patterns: ["rm -r"] });
  await sessions.openDialog({ id: "two", sessionID: "child" });
  assert.deepEqual(sessions.attention("root"), { attention: "blocked", detail: "permission: bash" });
  sessions.closeDialog("one");
  assert.equal(sessions.attention("root").detail, "question");
  sessions.setBusy("child", false);
  assert.equal(sessions.attention("root"), undefined);
});
