import assert from "node:assert/strict";
import { on, once } from "node:events";
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { afterEach, beforeEach, test } from "node:test";

import { Link } from "./javascript/link.js";

let folder, daemon, link, delivered;

beforeEach(() => {
  folder = mkdtempSync(join(tmpdir(), "link"));
  delivered = [];
  const listener = { registered() {}, refused() {}, disconnected() {}, deliver: (frame) => delivered.push(frame) };
  link = new Link(folder, { harness: "pi", session_id: "new", status: "idle", replaces: "old" }, listener);
  // The daemon starts after the harness, and its socket is behind a link.
  daemon = createServer().listen(join(folder, "short.sock"));
  symlinkSync("short.sock", join(folder, "agent.sock"));
});

afterEach(async () => {
  await link.close();
  daemon.close();
  rmSync(folder, { recursive: true });
});

async function accept(capability) {
  const [socket] = await once(daemon, "connection");
  const lines = on(createInterface({ input: socket }), "line");
  const next = async () => JSON.parse((await lines.next()).value[0]);
  const registration = await next();
  socket.write(`{"t":"registered","capability":"${capability}"}\n{"t":"ping"}\n`);
  assert.deepEqual(await next(), { t: "pong", capability });
  return { socket, next, registration };
}

test("it names its pane, which the daemon cannot read from a process that has set its title on macOS", async () => {
  process.env.HERDR_PANE_ID = "w1:p2";
  assert.equal((await accept("one")).registration.pane_id, "w1:p2");
});

test("it registers again after a restart, as it now is, and replaces only once", async () => {
  const first = await accept("one");
  assert.equal(first.registration.replaces, "old");
  link.report("busy", "a title");
  assert.deepEqual(await first.next(), { t: "status", status: "busy", title: "a title", capability: "one" });
  first.socket.destroy();
  const { registration } = await accept("two");
  assert.deepEqual([registration.status, registration.title, registration.replaces], ["busy", "a title", undefined]);
});

test("a session that never registered passes its predecessor on", () => {
  assert.equal(link.knownAs, "old");
});

test("bad lines, unknown frames and a character split between chunks do no harm", async () => {
  const { socket, next } = await accept("one");
  const bytes = Buffer.from('{"t":"ping"}\nbad\nnull\n{"t":"new"}\n{"t":"deliver","envelope":"🚀"}\n{"t":"ping"}\n');
  const cut = bytes.indexOf("🚀") + 2;
  socket.write(bytes.subarray(0, cut));
  await next();
  socket.write(bytes.subarray(cut));
  await next();
  assert.deepEqual(delivered, [{ t: "deliver", envelope: "🚀" }]);
});

test("an attention lasts through a restart, until a report without one", async () => {
  const first = await accept("one");
  link.report("idle", "", { attention: "failed", detail: "HTTP 429" });
  assert.equal((await first.next()).attention, "failed");
  first.socket.destroy();
  const { registration, next } = await accept("two");
  assert.deepEqual([registration.attention, registration.detail], ["failed", "HTTP 429"]);
  link.report("idle");
  assert.deepEqual(await next(), { t: "status", status: "idle", title: "", capability: "two" });
});

test("edits wait for the daemon, and go in frames of a bounded size", async () => {
  link.reportEdits(Array.from({ length: 1001 }, (_, number) => `/${number}`));
  const [socket] = await once(daemon, "connection");
  socket.write('{"t":"registered","capability":"one"}\n');
  for await (const line of createInterface({ input: socket })) {
    const { t, paths } = JSON.parse(line);
    if (t !== "edited") continue;
    assert.deepEqual([paths[0], paths.length], ["/1", 100]);
    return socket.destroy();
  }
  assert.fail("No edit was sent.");
});
