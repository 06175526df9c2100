// A Pi or OMP session, as a Courier sees it.

import { open } from "node:fs/promises";

import { keysIn } from "../javascript/courier.js";
import { TOOL_PREFIX } from "./tools.js";

const QUIET_TYPE = "transit";

export class Session {
  #pi;
  #ctx;
  #isOmp;
  #hasLeft = false;
  #pausedUntil = 0;
  #runningCalls = new Map(); // each id's tool
  #onQuiet;

  /** `onQuiet` is called whenever the conversation has, or is about to have, a quiet message. */
  constructor(pi, ctx, isOmp, onQuiet) {
    this.#pi = pi;
    this.#ctx = ctx;
    this.#isOmp = isOmp;
    this.#onQuiet = onQuiet;
    this.id = ctx.sessionManager.getSessionId();
    if (ctx.sessionManager.getEntries().some(isQuiet)) onQuiet();
  }

  leave() {
    this.#hasLeft = true;
  }

  /** Takes no message during something whose end the harness may not announce. */
  pause(ms, signal) {
    this.#pausedUntil = Date.now() + ms;
    signal?.addEventListener("abort", () => this.resume());
  }

  resume() {
    this.#pausedUntil = 0;
  }

  expectResults({ role, content }) {
    if (role !== "assistant") return;
    this.#runningCalls = new Map(content.filter(({ type }) => type === "toolCall").map(({ id, name }) => [id, name]));
  }

  toolInUse() {
    const [tool] = this.#runningCalls.values();
    return this.#ctx.isIdle() ? undefined : tool;
  }

  /** Whether a message may follow this result: it is the step's last, and the step has fetched no envelope. */
  endsStep({ toolCallId, toolName, content }) {
    // Results are stored later, so a fetched envelope would look as if it had yet to be delivered.
    if (toolName.startsWith(TOOL_PREFIX) && keysIn(textOf(content)).length) return false;
    return this.#runningCalls.delete(toolCallId) && this.#runningCalls.size === 0;
  }

  isIdle() {
    const ctx = this.#ctx;
    if (this.#hasLeft || ctx.sessionManager.getSessionId() !== this.id) return false;
    // `--print` has one turn, the user's: a message must neither come before it nor start another.
    const staysOpen = ctx.hasUI || ctx.mode === "rpc";
    return staysOpen && ctx.isIdle() && !ctx.hasPendingMessages() && Date.now() >= this.#pausedUntil;
  }

  async inject(text, midTurn) {
    // OMP's "steer" backgrounds a running command, and tells the model that the text overrides its instructions.
    // Pi's does neither. Nothing is left in a queue for long, since Escape would move it into the user's draft.
    if (this.#isOmp) this.#pi.sendUserMessage(text, { deliverAs: "aside", attribution: "agent" });
    else this.#pi.sendUserMessage(text, { deliverAs: midTurn ? "steer" : "followUp" });
    // The harness queues it a few promises later, and must have done so before the step ends.
    await new Promise(setImmediate);
  }

  async injectQuietly(text, midTurn) {
    if (midTurn) return this.inject(text, midTurn); // The model is about to be asked anyway.
    this.#onQuiet();
    const message = { customType: QUIET_TYPE, content: text, display: true, attribution: "agent" };
    this.#pi.sendMessage(message, { triggerTurn: false });
  }

  async lookUp(keys) {
    const { sessionManager } = this.#ctx;
    const file = sessionManager.getSessionFile();
    const rows = sessionManager
      .getEntries()
      .flatMap((entry) => keysIn(incomingText(entry)).map((key) => [key, entry.id]));
    // A session that is kept in memory alone (`--no-session`) is as stored as it will ever be.
    const saved = file && rows.some(([key]) => keys.includes(key)) ? await readSynced(file) : "";
    return rows.map(([key, id]) => [key, !file || hasRow(saved, id)]);
  }

  notify(text, level) {
    if (this.#ctx.hasUI) this.#ctx.ui.notify(text, level);
  }
}

export function inUsersRole(message) {
  if (!isQuiet(message)) return message;
  return { role: "user", content: message.content, attribution: "agent", timestamp: message.timestamp };
}

function isQuiet({ customType }) {
  return customType === QUIET_TYPE;
}

// An envelope that the model has fetched with a tool need not be pushed as well.
function incomingText(entry) {
  if (isQuiet(entry)) return textOf(entry.content ?? "");
  const { type, message } = entry;
  if (type !== "message" || !(message.role === "user" || message.toolName?.startsWith(TOOL_PREFIX))) return "";
  return textOf(message.content);
}

function textOf(content) {
  return typeof content === "string" ? content : content.map(({ text }) => text ?? "").join("\n");
}

function hasRow(saved, id) {
  const start = saved.indexOf(`"id":"${id}"`);
  return start >= 0 && saved.includes("\n", start);
}

async function readSynced(path) {
  // A new session has no file until its first reply.
  const file = await open(path).catch(() => null);
  if (!file) return "";
  try {
    const saved = await file.readFile();
    await file.sync();
    return saved;
  } finally {
    await file.close();
  }
}
