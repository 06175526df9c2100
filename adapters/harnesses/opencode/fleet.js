// Each session of the process as an agent of its own, through this host's daemon.

import { randomUUID } from "node:crypto";

import { Adapter } from "../javascript/adapter.js";

// The key of the placeholder that makes a window with no session reachable.
const HOME = null;

export class Fleet {
  #settings;
  #directory;
  #sessions;
  #window;
  #adapters = new Map();
  #worked = new Set();
  #shown;

  constructor(settings, directory, sessions, window) {
    this.#settings = settings;
    this.#directory = directory;
    this.#sessions = sessions;
    this.#window = window;
  }

  // The home screen (`/new`) keeps the window's address. Another session has its own.
  async shown(id) {
    const before = this.#shown;
    this.#shown = id;
    if (id === before) return;
    if (id === HOME && this.#adapters.has(before)) return this.#replace(before, HOME);
    if (!this.#worked.has(before)) await this.#end(before);
    this.#start(id);
  }

  async created(id) {
    if (!this.#adapters.has(HOME)) return this.#start(id);
    this.#shown = id;
    await this.#replace(HOME, id);
  }

  changed(id) {
    const sessions = this.#sessions;
    if (sessions.status(id) === "busy") {
      this.#worked.add(id);
      this.#start(id);
    }
    this.#adapters.get(id)?.link.report(sessions.status(id), sessions.title(id), sessions.attention(id));
  }

  deleted(id) {
    return id === this.#shown ? this.shown(HOME) : this.#end(id);
  }

  async calling(id, tool, args) {
    this.#start(id);
    await this.#adapters.get(id).link.announce(tool, args);
  }

  edited(id, paths) {
    this.#adapters.get(id)?.link.reportEdits(paths);
  }

  async betweenSteps(id) {
    await this.#adapters.get(id)?.courier.betweenSteps();
  }

  async close() {
    await Promise.all([...this.#adapters.keys()].map((id) => this.#end(id)));
  }

  #start(id, replaces) {
    if (this.#adapters.has(id)) return;
    const sessions = this.#sessions;
    const registration = {
      harness: this.#settings.harness,
      session_id: id ?? `window-${randomUUID()}`,
      cwd: this.#directory,
      title: sessions.title(id),
      status: sessions.status(id),
      ...sessions.attention(id),
      replaces,
    };
    const session = {
      isIdle: () => sessions.isIdle(id),
      // The placeholder takes no message. It starts the session that replaces it, which is sent the message again.
      inject: (text, midTurn) => (id === HOME ? sessions.create() : sessions.inject(id, text, midTurn)),
      injectQuietly: (text, midTurn) => (id === HOME ? sessions.create() : sessions.inject(id, text, midTurn, false)),
      lookUp: () => (id === HOME ? [] : sessions.lookUp(id)),
      notify: (text, level) => id === this.#shown && this.#window.notify(text, level),
    };
    this.#adapters.set(id, new Adapter(this.#settings, registration, session));
  }

  async #replace(before, id) {
    const adapter = this.#adapters.get(before);
    this.#adapters.delete(before);
    this.#start(id, await adapter.handOver());
  }

  async #end(id) {
    const adapter = this.#adapters.get(id);
    this.#adapters.delete(id);
    await adapter?.end();
  }
}
