// One session's connection to the daemon: `transit-agent/1` on agent.sock.

import { realpathSync } from "node:fs";
import { createConnection } from "node:net";
import { join } from "node:path";

import { onLines } from "./lines.js";
import { later, within } from "./timers.js";

const LABEL_CODE_POINTS = 1024;
const EDITS_KEPT = 1000;
const EDITS_PER_FRAME = 100;
const EDIT_KEPT_MS = 60_000; // for a daemon that is away, which will take an edit for new
const RETRY_MS = 500;
const LONGEST_RETRY_MS = 30_000;
const STEADY_MS = 60_000;
const TIMEOUT_MS = 3000;

export class Link {
  #folder;
  #session;
  #listener;
  #socket = null;
  #capability = null;
  #attempt = null;
  #timer = null;
  #edits = [];
  #drops = 0;
  #closed = false;

  /**
   * `session` is {harness, session_id, cwd, title, status, replaces, features}.
   * `listener` has registered(frame), refused(frame), deliver(frame) and disconnected().
   */
  constructor(folder, session, listener) {
    this.#folder = folder;
    this.#session = { ...session, title: label(session.title) };
    this.#listener = listener;
    this.#connect();
  }

  /** The session id under which the daemon knows this address, for a successor's `replaces`. */
  get knownAs() {
    return this.#session.replaces || this.#session.session_id;
  }

  /** The last argument comes from attention.js. Without it, the session needs no attention. */
  report(status, title = this.#session.title, { attention, detail } = {}) {
    const before = { ...this.#session };
    Object.assign(this.#session, { status, title: label(title), attention, detail: detail && label(detail) });
    this.#tellChangeSince(before);
  }

  reportEdits(paths) {
    this.#edits = [...this.#edits, ...paths.map((path) => ({ path, at: Date.now() }))].slice(-EDITS_KEPT);
    this.#tellEdits();
  }

  acknowledge(id) {
    this.#tell({ t: "deliver_ack", id, persisted: true });
  }

  /** Tells the daemon that this session, of those in the process, makes the coming tool call. */
  async announce(tool, args) {
    if (!this.#socket && !this.#closed) this.#connect();
    await within(TIMEOUT_MS, this.#attempt);
    this.#tell({ t: "calling", tool, arguments: args ?? {} });
  }

  /** Hangs up and leaves the session live, for a successor to replace. */
  async close() {
    this.#closed = true;
    clearTimeout(this.#timer);
    const socket = this.#socket;
    if (!socket) return;
    await within(TIMEOUT_MS, new Promise((resolve) => socket.once("close", resolve).end()));
    socket.destroy();
  }

  async unregister() {
    await within(TIMEOUT_MS, this.#attempt);
    this.#tell({ t: "unregister" });
    await this.close();
  }

  #connect() {
    clearTimeout(this.#timer);
    let socket;
    try {
      // Where the path is too long for a socket, it is a link to a short one.
      socket = createConnection(realpathSync(join(this.#folder, "agent.sock")));
    } catch {
      return this.#retry(0);
    }
    let connectedAt = 0;
    let settle;
    this.#attempt = new Promise((resolve) => (settle = resolve));
    this.#socket = socket;
    socket.unref();
    socket.on("error", () => {});
    socket.on("connect", () => {
      connectedAt = Date.now();
      const name = process.env.TRANSIT_AGENT_NAME?.trim() || undefined;
      const pane_id = process.env.HERDR_PANE_ID || undefined;
      const announced = { ...this.#session };
      this.#write({ t: "register", proto: 1, pid: process.pid, name, pane_id, ...announced });
      onLines(socket, (frame) => {
        if (this.#closed) return;
        this.#receive(frame, announced);
        settle();
      });
    });
    socket.on("close", () => {
      this.#socket = this.#capability = null;
      settle();
      this.#listener.disconnected();
      this.#retry(connectedAt);
    });
  }

  // Two windows on one session close each other's connection, so short-lived ones are retried ever more slowly.
  #retry(connectedAt) {
    if (this.#closed) return;
    this.#drops = Date.now() - connectedAt < STEADY_MS ? this.#drops + 1 : 0;
    this.#timer = later(Math.min(RETRY_MS * 2 ** this.#drops, LONGEST_RETRY_MS), () => this.#connect());
  }

  #receive(frame, announced) {
    if (frame.t === "registered") {
      this.#capability = frame.capability;
      delete this.#session.replaces;
      this.#tellChangeSince(announced);
      this.#tellEdits();
      this.#listener.registered(frame);
    } else if (frame.t === "register_err") {
      this.#socket.destroy();
      this.#listener.refused(frame);
    } else if (frame.t === "deliver") {
      this.#listener.deliver(frame);
    } else if (frame.t === "ping") {
      this.#tell({ t: "pong" });
    }
  }

  #tellChangeSince(before) {
    const { status, title, attention, detail } = this.#session;
    const state = { status, title, attention, detail };
    if (Object.keys(state).some((field) => state[field] !== before[field])) this.#tell({ t: "status", ...state });
  }

  #tellEdits() {
    if (!this.#capability) return;
    const fresh = this.#edits.splice(0).filter(({ at }) => Date.now() - at < EDIT_KEPT_MS);
    const paths = fresh.map(({ path }) => path);
    while (paths.length) this.#tell({ t: "edited", paths: paths.splice(0, EDITS_PER_FRAME) });
  }

  #tell(frame) {
    if (this.#capability) this.#write({ ...frame, capability: this.#capability });
  }

  #write(frame) {
    if (this.#socket?.writable) this.#socket.write(`${JSON.stringify(frame)}\n`);
  }
}

function label(text) {
  // A 0.1.0 daemon cannot read half a surrogate pair.
  return [...(text ?? "")].slice(0, LABEL_CODE_POINTS).join("").replace(/\p{Surrogate}/gu, "\ufffd");
}
