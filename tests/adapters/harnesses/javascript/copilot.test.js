import assert from "node:assert/strict";
import { appendFileSync, mkdtempSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { Activity } from "./copilot/activity.js";
import { leaveNote, takeNote } from "./copilot/handover.js";
import { QuietMessages } from "./copilot/quiet.js";
import { Transcript } from "./copilot/transcript.js";

const newFolder = () => mkdtempSync(fileURLToPath(new URL("session-", import.meta.url)));
const envelope = (id) => `<transit from="a@b" id="${id}">\nnaïve 🚀\n</transit>`;
const prompt = (id) => ({ id, type: "user.message", data: { transformedContent: envelope(id) } });
const rows = (...events) => events.map((event) => `${JSON.stringify(event)}\n`).join("");

function call(id, mcpServerName) {
  return [
    { type: "tool.execution_start", data: { toolCallId: id, mcpServerName, mcpToolName: "read_inbox" } },
    { id, type: "tool.execution_complete", data: { toolCallId: id, result: { content: envelope(id) } } },
  ];
}

test("a message is on disk only once its whole row is", async () => {
  const path = join(newFolder(), "events.jsonl");
  const transcript = new Transcript(path);
  transcript.note(prompt("one"));
  assert.deepEqual(await transcript.lookUp(), [["one/0", false]]);
  const row = Buffer.from(rows(prompt("one")));
  const insideACharacter = row.indexOf("🚀") + 1;
  writeFileSync(path, row.subarray(0, insideACharacter));
  assert.deepEqual(await transcript.lookUp(), [["one/0", false]]);
  appendFileSync(path, row.subarray(insideACharacter));
  assert.deepEqual(await transcript.lookUp(), [["one/0", true]]);
});

test("only a prompt of the session or a Transit tool's result proves arrival", async () => {
  const path = join(newFolder(), "events.jsonl");
  const hook = { id: "hook", type: "hook.start", data: { input: { prompt: envelope("hook") } } };
  const others = rows(hook, { ...prompt("subagent"), agentId: "helper" }, ...call("file", "other"));
  writeFileSync(path, `${others}{"transit half a row\n${rows(...call("fetched", "transit"))}`);
  assert.deepEqual(await new Transcript(path).lookUp(), [["fetched/0", true]]);
});

test("a file that a rewind has shortened is read again", async () => {
  const path = join(newFolder(), "events.jsonl");
  const transcript = new Transcript(path);
  writeFileSync(path, rows(prompt("one"), prompt("two")));
  await transcript.lookUp();
  writeFileSync(path, rows(prompt("new")));
  assert.deepEqual((await transcript.lookUp()).at(-1), ["new/0", true]);
});

test("quiet messages go with the hook or with a message that wakes, never both", () => {
  const folder = newFolder();
  const file = join(folder, "transit-quiet.txt");
  const quiet = new QuietMessages(folder);
  quiet.add(envelope("one"));
  rmSync(file); // as the hook does
  assert.deepEqual(quiet.takeBack(), []);
  quiet.add(envelope("two"));
  quiet.arrived(["one/0"]);
  assert.equal(readFileSync(file, "utf8"), envelope("two"));
  assert.deepEqual(quiet.takeBack(), [envelope("two")]);
  assert.deepEqual(quiet.keys, []);
  assert.throws(() => readFileSync(file));
});

test("a note is taken once, and only while it is fresh", () => {
  const folder = newFolder();
  leaveNote(folder, "cleared");
  assert.deepEqual([takeNote(folder), takeNote(folder)], ["cleared", undefined]);
  leaveNote(folder, "closed long ago");
  utimesSync(join(folder, "adapters/copilot", String(process.ppid)), 0, 0);
  assert.equal(takeNote(folder), undefined);
});

test("a subagent's prompt blocks the session, but its end and its error are not the session's", () => {
  const activity = new Activity();
  const follow = (type, data = {}, agentId = "helper") => activity.follow({ type, data, agentId });
  follow("user.message", {}, null);
  follow("tool.execution_start", { toolCallId: "one", toolName: "task" }, null);
  follow("tool.execution_start", { toolCallId: "two", toolName: "bash" });
  follow("hook.start", { input: { notificationType: "permission_prompt", message: "Run: rm -r" } });
  follow("permission.completed", { requestId: "approved by a hook" });
  assert.deepEqual(activity.need, { attention: "blocked", detail: "permission: bash" });
  follow("permission.completed", { toolCallId: "two" });
  follow("session.error", { statusCode: 429 });
  follow("assistant.idle");
  assert.deepEqual([activity.status, activity.need], ["busy", undefined]);
  follow("assistant.idle", {}, null);
  assert.deepEqual([activity.status, activity.need], ["idle", undefined]);
});
