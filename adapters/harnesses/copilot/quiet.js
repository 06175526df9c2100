// Quiet messages wait in a file, from which the hook in hooks.py adds them to the user's next prompt.

import { mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { keysIn } from "../javascript/courier.js";

export class QuietMessages {
  #folder;
  #path;
  #texts = [];

  constructor(sessionFolder) {
    this.#folder = sessionFolder;
    this.#path = join(sessionFolder, "transit-quiet.txt");
    this.takeBack(); // What an earlier process left was never acknowledged, and so comes again.
  }

  get keys() {
    return this.#texts.flatMap(keysIn);
  }

  add(text) {
    this.#texts.push(text);
    this.offer();
  }

  /** Forgets the messages that a prompt has taken along. */
  arrived(keys) {
    const waiting = this.#texts.filter((text) => !keysIn(text).every((key) => keys.includes(key)));
    if (waiting.length === this.#texts.length) return;
    this.#texts = waiting;
    rmSync(this.#path, { force: true });
    this.offer();
  }

  /** Writes the file anew. A prompt that took it may have been stopped before it was stored. */
  offer() {
    if (!this.#texts.length) return;
    mkdirSync(this.#folder, { recursive: true });
    writeFileSync(`${this.#path}.new`, this.#texts.join("\n\n"), { mode: 0o600 });
    renameSync(`${this.#path}.new`, this.#path);
  }

  /** Gives the messages that wait, unless the hook has just taken them. */
  takeBack() {
    try {
      rmSync(this.#path);
    } catch {
      return [];
    }
    return this.#texts.splice(0);
  }
}
