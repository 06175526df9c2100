// Holds a hub's `GET /api/wake`, and reconnects.

import { later } from "../javascript/timers.js";

const RETRY_MS = 1000;
const LONGEST_RETRY_MS = 15_000;
const REFUSED_RETRY_MS = 300_000;
const STEADY_MS = 60_000;
const SILENCE_MS = 90_000;
const REFUSALS = {
  401: "the hub refuses this token; ask its operator for a new one.",
  403: "this guest lacks the inbox permission, so nothing can wake it.",
};

export class WakeStream {
  #server;
  #handlers;
  #request = null;
  #timer = null;
  #failures = 0;
  #closed = false;

  /** `handlers` has wake(), which the hub also causes on every connect, and trouble(text). */
  constructor(server, handlers) {
    this.#server = server;
    this.#handlers = handlers;
    this.#hold();
  }

  close() {
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#request?.abort();
  }

  async #hold() {
    const startedAt = Date.now();
    this.#request = new AbortController();
    const refusal = REFUSALS[await this.#listen().catch(() => null)];
    this.#request.abort();
    clearTimeout(this.#timer);
    if (this.#closed) return;
    if (refusal) this.#handlers.trouble(refusal);
    this.#failures = Date.now() - startedAt < STEADY_MS ? this.#failures + 1 : 0;
    const pause = refusal ? REFUSED_RETRY_MS : Math.min(RETRY_MS * 2 ** this.#failures, LONGEST_RETRY_MS);
    this.#timer = later(pause, () => this.#hold());
  }

  /** Gives the HTTP status, once the stream has ended. */
  async #listen() {
    this.#expectSound();
    const response = await fetch(this.#server.url.trim().replace(/\/mcp\/?$/, "/api/wake"), {
      headers: { ...this.#server.headers, Accept: "text/event-stream" },
      redirect: "error",
      signal: this.#request.signal,
    });
    if (!response.ok) return response.status;
    let rest = "";
    for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
      this.#expectSound();
      const lines = (rest + chunk).split("\n");
      rest = lines.pop();
      if (lines.some((line) => /^event: ?wake\r?$/.test(line))) this.#handlers.wake();
    }
    return response.status;
  }

  // The hub sends keep-alives, so a silent stream is a dead one.
  #expectSound() {
    clearTimeout(this.#timer);
    this.#timer = later(SILENCE_MS, () => this.#request.abort());
  }
}
