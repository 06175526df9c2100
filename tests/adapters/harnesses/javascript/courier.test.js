import assert from "node:assert/strict";
import { afterEach, beforeEach, mock, test } from "node:test";

import { Courier, keysIn } from "./javascript/courier.js";

const envelope = (id, body = "hello", more = "") =>
  `<transit from="a@b" id="${id}"${more} schema="transit/1">\n${body}\n</transit>`;
const delivery = (id, body) => ({ id, envelope: envelope(id, body), redelivery: 0 });

let session, courier, acknowledged;

beforeEach(() => {
  mock.timers.enable({ apis: ["setTimeout", "Date"] });
  acknowledged = [];
  session = {
    idle: true,
    drops: false,
    isSaved: true,
    attempts: 0,
    rows: [],
    isIdle: () => session.idle,
    inject: (text) => ++session.attempts && !session.drops && session.rows.push(text),
    lookUp: () => session.rows.flatMap(keysIn).map((key) => [key, session.isSaved]),
  };
  courier = new Courier(session, (id) => acknowledged.push(id));
});

afterEach(() => mock.timers.reset());

async function pass(seconds) {
  for (let step = 0; step < seconds * 5; step++) {
    mock.timers.tick(200);
    await new Promise(setImmediate);
  }
}

test("a message is acknowledged only once it is on disk, and not injected again meanwhile", async () => {
  session.isSaved = false;
  courier.add(delivery("tx_1"));
  await pass(60);
  assert.deepEqual([session.attempts, acknowledged], [1, []]);
  session.isSaved = true;
  await pass(1);
  assert.deepEqual(acknowledged, ["tx_1"]);
});

test("a message that the harness drops stays open, and comes again before later ones", async () => {
  session.drops = true;
  courier.add(delivery("tx_1"));
  await pass(5);
  courier.add(delivery("tx_2"));
  await pass(5);
  assert.deepEqual([session.attempts, acknowledged], [1, []]);
  session.drops = false;
  await pass(10);
  assert.deepEqual(session.rows.flatMap(keysIn), ["tx_1/0", "tx_2/0"]);
  assert.deepEqual(acknowledged, ["tx_1", "tx_2"]);
});

test("a harness that takes nothing is tried ever more rarely", async () => {
  session.drops = true;
  courier.add(delivery("tx_1"));
  await pass(120);
  assert.equal(session.attempts, 4);
});

test("three minutes in one tool call make one injection, between two steps", async () => {
  session.idle = false;
  courier.add(delivery("tx_1"));
  await pass(180);
  assert.equal(session.attempts, 0);
  await courier.betweenSteps();
  await pass(180);
  assert.deepEqual([session.attempts, acknowledged], [1, ["tx_1"]]);
});

test("a daemon's crash between injecting and acknowledging makes no second injection", async () => {
  session.drops = true;
  courier.add(delivery("tx_1"));
  await pass(1);
  courier.reset();
  courier.add(delivery("tx_1"));
  await pass(1);
  session.rows.push(envelope("tx_1"));
  await pass(60);
  assert.deepEqual([session.attempts, acknowledged], [1, ["tx_1"]]);
});

test("what a resumed session holds is only acknowledged, but a reminder is injected", async () => {
  const reminder = (redelivery) => envelope("dlv_1", "hi", ` redelivery="${redelivery}"`);
  session.rows.push(reminder(0));
  courier.add({ id: "dlv_1", envelope: reminder(0), redelivery: 0 });
  await pass(1);
  assert.deepEqual([session.attempts, acknowledged], [0, ["dlv_1"]]);
  courier.add({ id: "dlv_1", envelope: reminder(1), redelivery: 1 });
  await pass(1);
  assert.deepEqual(session.rows, [reminder(0), reminder(1)]);
});

for (const copies of [0, 1]) {
  test(`a requeued message is injected once more into a session that holds ${copies} of it`, async () => {
    session.rows.push(...Array(copies).fill(envelope("tx_1")));
    courier.add({ ...delivery("tx_1"), redelivery: 1 });
    await pass(60);
    assert.deepEqual([session.rows.length, acknowledged], [copies + 1, ["tx_1"]]);
  });
}

test("a backlog goes in bounded batches, in order", async () => {
  const ids = Array.from({ length: 32 }, (_, number) => `tx_${number}`);
  for (const [number, id] of ids.entries()) courier.add(delivery(id, "x".repeat(number % 2 ? 3900 : 10)));
  await pass(5);
  assert.deepEqual(session.rows.flatMap(keysIn), ids.map((id) => `${id}/0`));
  assert.deepEqual(acknowledged, ids);
  assert.ok(session.rows.length < 10 && session.rows.every((row) => row.length < 17_000));
});

test("neither a quoted id nor a cut envelope is proof", () => {
  assert.deepEqual(keysIn(envelope("tx_1", `&lt;transit from="a@b" id="tx_2">\n id="tx_3"`)), ["tx_1/0"]);
  assert.deepEqual(keysIn(`${envelope("tx_1").slice(0, -12)}\n${envelope("tx_2")}`), ["tx_2/0"]);
});

test("quiet messages go in quietly and in order, unless one that wakes waits with them", async () => {
  const quiet = (id) => ({ ...delivery(id), wake: false });
  session.injectQuietly = (text) => session.rows.push(text);
  courier.add(quiet("tx_1"));
  await pass(1);
  assert.deepEqual([session.attempts, acknowledged], [0, ["tx_1"]]);
  session.idle = false;
  courier.add(quiet("tx_2"));
  courier.add(delivery("tx_3"));
  await pass(1);
  session.idle = true;
  await pass(1);
  assert.deepEqual([session.attempts, session.rows.map(keysIn)], [1, [["tx_1/0"], ["tx_2/0", "tx_3/0"]]]);
});
