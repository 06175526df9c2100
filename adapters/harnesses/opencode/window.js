// The terminal window, as the server half of the plugin sees it. The halves run in two threads of one process.

export const CHANNEL = "transit-opencode";

export function hasFlag(...names) {
  return process.argv.some((word) => names.includes(word.split("=")[0]));
}

export function optionValue(name) {
  const words = process.argv.flatMap((word) => (word.startsWith(`${name}=`) ? word.split("=") : word));
  return words.includes(name) ? words[words.indexOf(name) + 1] : undefined;
}

export class Window {
  /** The agent that the window was started with, if any. */
  agent;
  #channel = new BroadcastChannel(CHANNEL);

  /** `onShow` gets the id of the session on screen, or null for the home screen. A bare server never calls it. */
  constructor(directory, onShow) {
    this.#channel.onmessage = ({ data }) => {
      if (data.t !== "showing" || data.directory !== directory) return;
      this.agent = data.agent;
      onShow(data.sessionId);
    };
    this.#channel.unref?.();
    this.#channel.postMessage({ t: "ask" });
  }

  show(id) {
    this.#channel.postMessage({ t: "show", id });
  }

  notify(text, level) {
    this.#channel.postMessage({ t: "notify", text, level });
  }

  close() {
    this.#channel.close();
  }
}
