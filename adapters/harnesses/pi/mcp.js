// A client of `transit mcp`, which it starts at the first call.

import { spawn } from "node:child_process";

import { dataFolder } from "../javascript/adapter.js";
import { onLines } from "../javascript/lines.js";

const HANDSHAKE = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "transit-pi", version: "1" } };
const DID_NOT_START = "Cannot run `transit mcp`, which ended as it started; repeat `transit install`.";
const ENDED = "`transit mcp` ended before it answered, so the outcome is unknown.";

export class McpClient {
  #settings;
  #server = null;

  constructor(settings) {
    this.#settings = settings;
  }

  async call(name, args, signal) {
    if (!this.#server?.isRunning) this.#server = new Server(this.#settings);
    const server = this.#server;
    await server.ready;
    return server.request("tools/call", { name, arguments: args }, signal);
  }

  close() {
    this.#server?.close();
    this.#server = null;
  }
}

class Server {
  isRunning = true;
  #child;
  #pending = new Map();
  #lastId = 0;
  #hasAnswered = false;

  constructor(settings) {
    const [program, ...args] = settings.command;
    const env = { ...process.env, TRANSIT_DATA_DIR: dataFolder(settings) };
    this.#child = spawn(program, args, { env, stdio: ["pipe", "pipe", "ignore"] });
    this.#child.stdin.on("error", () => {});
    this.#child.on("error", ({ code }) => this.#fail(`Cannot run ${program} (${code}); repeat \`transit install\`.`));
    this.#child.on("close", () => this.#fail(this.#hasAnswered ? ENDED : DID_NOT_START));
    onLines(this.#child.stdout, ({ id, method, result, error }) => {
      this.#hasAnswered = true;
      if (!method) this.#settle(id, error && new Error(error.message), result);
    });
    this.ready = this.request("initialize", HANDSHAKE).then(() => this.#send({ method: "notifications/initialized" }));
  }

  request(method, params, signal) {
    signal?.throwIfAborted();
    const id = ++this.#lastId;
    const cancel = () => {
      this.#send({ method: "notifications/cancelled", params: { requestId: id } });
      this.#settle(id, new Error("The call was cancelled."));
    };
    signal?.addEventListener("abort", cancel);
    return new Promise((resolve, reject) => {
      this.#pending.set(id, { resolve, reject });
      this.#send({ id, method, params });
    }).finally(() => signal?.removeEventListener("abort", cancel));
  }

  close() {
    this.#child.stdin.end();
  }

  #send(message) {
    this.#child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }

  #settle(id, error, result) {
    const waiting = this.#pending.get(id);
    this.#pending.delete(id);
    if (error) waiting?.reject(error);
    else waiting?.resolve(result);
  }

  #fail(message) {
    this.isRunning = false;
    for (const id of [...this.#pending.keys()]) this.#settle(id, new Error(message));
  }
}
