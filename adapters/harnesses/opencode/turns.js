// The daemon tells sessions apart by the calls they announce, and refuses two that are alike and simultaneous.

import { setTimeout as sleep } from "node:timers/promises";

import { later } from "../javascript/timers.js";

const GAP_MS = 1500;
const latest = new Map();

/** Waits until a call just like this one, from another session of the process, has had time to reach the daemon. */
export async function takeTurns(sessionId, tool, args) {
  const call = JSON.stringify([tool, Object.entries(args ?? {}).sort()]);
  const before = latest.get(call);
  const gap = before?.sessionId === sessionId ? 0 : GAP_MS;
  const turn = { sessionId, at: Math.max(Date.now(), before ? before.at + gap : 0) };
  latest.set(call, turn);
  const wait = turn.at - Date.now();
  later(wait + GAP_MS, () => latest.get(call) === turn && latest.delete(call));
  if (wait > 0) await sleep(wait);
}
