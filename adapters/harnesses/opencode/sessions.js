// OpenCode's sessions in one folder, through its own API.

import { blockedBy, failedWith } from "../javascript/attention.js";
import { keysIn } from "../javascript/courier.js";

export const TOOL_PREFIX = "transit_";
const READ_ONLY_AGENTS = ["plan", "ask"]; // Only Kilo has Ask.

export class Sessions {
  #client;
  #window;
  #busy = new Set();
  #undone = new Set();
  #known = new Map();
  #dialogs = new Map(); // by the request's id
  #failures = new Map();
  // `opencode run` has one turn, the user's: a message must neither come before it nor start another.
  #staysOpen = process.argv.slice(2).find((word) => !word.startsWith("-")) !== "run";

  constructor(client, window) {
    this.#client = client;
    this.#window = window;
  }

  remember(info) {
    this.#known.set(info.id, info);
    // A message would make the user's /undo final.
    if (info.revert) this.#undone.add(info.id);
    else this.#undone.delete(info.id);
  }

  setBusy(id, busy) {
    if (busy) {
      this.#busy.add(id);
      this.#failures.delete(id);
      return;
    }
    this.#busy.delete(id);
    // An interrupted turn takes its dialogs along, unanswered.
    for (const [requestId, { askerId }] of this.#dialogs) if (askerId === id) this.#dialogs.delete(requestId);
  }

  /** `permission` is missing from a question. A subagent's dialog holds up the session that the user started. */
  async openDialog({ id, sessionID, permission }) {
    const need = permission ? blockedBy("permission", permission) : blockedBy("question");
    this.#dialogs.set(id, { askerId: sessionID, rootId: await this.rootOf(sessionID), need });
  }

  closeDialog(requestId) {
    this.#dialogs.delete(requestId);
  }

  noteError(id, { name, data } = {}) {
    if (name !== "MessageAbortedError") this.#failures.set(id, failedWith(data?.statusCode, name));
  }

  attention(id) {
    const dialog = [...this.#dialogs.values()].find(({ rootId }) => rootId === id);
    return dialog?.need ?? (this.#busy.has(id) ? undefined : this.#failures.get(id));
  }

  status(id) {
    return this.#busy.has(id) ? "busy" : "idle";
  }

  title(id) {
    return this.#known.get(id)?.title;
  }

  isIdle(id) {
    return this.#staysOpen && !this.#busy.has(id) && !this.#undone.has(id);
  }

  /** The session that the user started: a subagent's is its parent's. */
  async rootOf(id) {
    if (!this.#known.has(id)) this.remember(await this.#api("get", { path: { id } }));
    const { parentID } = this.#known.get(id);
    return parentID ? this.rootOf(parentID) : id;
  }

  /** Starts a session, and shows it if the window is on its home screen. */
  async create() {
    const info = await this.#api("create", { body: { agent: this.#window.agentFor(null) } });
    this.remember(info);
    this.#window.show(info.id);
    return info.id;
  }

  async inject(id, text, midTurn, wake = true) {
    const last = (await this.#messages(id)).findLast(({ info }) => info.role === "user")?.info;
    // Left out, these would switch a session in Plan to Build, and to that agent's model.
    const { model, tools, system, agent: lastAgent } = last ?? { model: this.#window.model };
    // A user who has just picked Plan counts on it. One who has picked Build has yet to say what may be built.
    const picked = !midTurn && this.#window.agentFor(id);
    const agent = READ_ONLY_AGENTS.includes(picked) ? picked : (lastAgent ?? this.#known.get(id)?.agent);
    const body = { agent, model, variant: model?.variant, tools, system, parts: [{ type: "text", text }] };
    // The turn's next request must not go out before the message is stored.
    if (midTurn || !wake) await this.#api("prompt", { path: { id }, body: { ...body, noReply: true } });
    else await this.#api("promptAsync", { path: { id }, body });
  }

  /** As a Courier asks. What the API returns is in the database. */
  async lookUp(id) {
    const messages = await this.#messages(id);
    const texts = messages.flatMap(({ info, parts }) => parts.map((part) => incomingText(info, part)));
    return texts.flatMap(keysIn).map((key) => [key, true]);
  }

  #messages(id) {
    return this.#api("messages", { path: { id } });
  }

  async #api(method, options) {
    return (await this.#client.session[method]({ ...options, throwOnError: true })).data;
  }
}

// An envelope that the model has fetched with a tool need not be pushed as well.
function incomingText({ role }, part) {
  if (part.type === "tool" && part.tool.startsWith(TOOL_PREFIX)) return part.state.output ?? "";
  return role === "user" && part.type === "text" ? part.text : "";
}
