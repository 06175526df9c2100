// A Copilot session, as a Courier sees it.

import { join } from "node:path";

import { QuietMessages } from "./quiet.js";
import { Transcript } from "./transcript.js";

// Copilot takes a prompt with no source for the user's own word.
const SOURCE = "agent-transit";

export class Session {
  #copilot;
  #activity;
  #transcript;
  #quiet;
  #hasLeft = false;

  constructor(copilot, activity) {
    this.#copilot = copilot;
    this.#activity = activity;
    this.#transcript = new Transcript(join(copilot.workspacePath, "events.jsonl"));
    this.#quiet = new QuietMessages(copilot.workspacePath);
  }

  follow(event) {
    this.#quiet.arrived(this.#transcript.note(event));
    if (event.type === "assistant.idle") this.#quiet.offer();
  }

  leave() {
    this.#hasLeft = true;
    this.#quiet.takeBack();
  }

  isIdle() {
    // `--prompt` has no window and one turn, the user's: a message must neither come before it nor start another.
    const staysOpen = this.#copilot.capabilities.ui?.elicitation;
    return staysOpen && !this.#hasLeft && this.#activity.status === "idle";
  }

  // Never during a turn: Copilot's only way to do that sends a running command to the background.
  async inject(text) {
    const prompt = [...this.#quiet.takeBack(), text].join("\n\n");
    this.#show(text);
    await this.#copilot.send({ prompt, source: SOURCE });
  }

  async injectQuietly(text) {
    this.#quiet.add(text);
    this.#show(text);
  }

  async lookUp() {
    const arrived = await this.#transcript.lookUp();
    return [...arrived, ...this.#quiet.keys.map((key) => [key, false])];
  }

  notify(text, level) {
    this.#copilot.log(text, { level, ephemeral: true }).catch(() => {});
  }

  // The window shows neither an agent's prompt nor what a hook adds to one.
  #show(text) {
    this.#copilot.log(text).catch(() => {});
  }
}
