// The envelopes in a session's conversation: those that its events have shown, and those that its file holds.

import { open } from "node:fs/promises";

import { keysIn } from "../javascript/courier.js";

const SERVER = "transit";
const NEWLINE = 10;
const CHUNK_BYTES = 1 << 20;

/** The name of the Transit tool that this event starts, if it starts one. */
export function transitToolIn({ type, data }) {
  return type === "tool.execution_start" && data.mcpServerName === SERVER ? data.mcpToolName : undefined;
}

export class Transcript {
  #path;
  #offset = 0;
  #inode;
  #transitCalls = new Set();
  #rows = new Map(); // {keys, isOnDisk} by the event's id

  constructor(path) {
    this.#path = path;
  }

  /** Gives the keys of the envelopes that the event shows the model. */
  note(event, isOnDisk = false) {
    if (transitToolIn(event)) this.#transitCalls.add(event.data.toolCallId);
    const keys = keysIn(this.#incomingText(event));
    if (keys.length && !this.#rows.get(event.id)?.isOnDisk) this.#rows.set(event.id, { keys, isOnDisk });
    return keys;
  }

  /** As a Courier asks. */
  async lookUp() {
    await this.#readOn();
    return [...this.#rows.values()].flatMap(({ keys, isOnDisk }) => keys.map((key) => [key, isOnDisk]));
  }

  // A hook's rows quote a prompt too, but prove nothing. What the model has fetched need not be pushed as well.
  #incomingText({ type, data, agentId }) {
    if (agentId) return "";
    if (type === "user.message") return data.transformedContent ?? data.content;
    const isFetched = type === "tool.execution_complete" && this.#transitCalls.has(data.toolCallId);
    return (isFetched && data.result?.content) || "";
  }

  async #readOn() {
    // A new session has no file until its first prompt.
    const file = await open(this.#path).catch(() => null);
    if (!file) return;
    try {
      const { size, ino } = await file.stat();
      if (ino !== this.#inode || size < this.#offset) this.#offset = 0; // A rewind has rewritten it.
      this.#inode = ino;
      if (size === this.#offset) return;
      await file.sync();
      await this.#readRows(file, size);
    } finally {
      await file.close();
    }
  }

  async #readRows(file, size) {
    const range = { start: this.#offset, end: size - 1, highWaterMark: CHUNK_BYTES, autoClose: false };
    let rest = Buffer.alloc(0);
    for await (const chunk of file.createReadStream(range)) {
      const bytes = Buffer.concat([rest, chunk]);
      const whole = bytes.lastIndexOf(NEWLINE) + 1;
      for (const line of bytes.toString("utf8", 0, whole).split("\n")) this.#noteRow(line);
      this.#offset += whole;
      rest = bytes.subarray(whole);
    }
  }

  #noteRow(line) {
    if (!line.includes(SERVER)) return;
    try {
      this.note(JSON.parse(line), true);
    } catch {
      // A crash has left half a row.
    }
  }
}
