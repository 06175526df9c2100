// The terminal window, as the server half of the plugin sees it. The halves run in two threads of one process.

export const CHANNEL = "transit-opencode";

export class Window {
  #view = {};
  #channel = new BroadcastChannel(CHANNEL);

  /** `onShow` gets the id of the session on screen, or null for the home screen. A bare server never calls it. */
  constructor(directory, onShow) {
    this.#channel.onmessage = ({ data }) => {
      if (data.t !== "showing" || data.directory !== directory) return;
      const before = this.#view;
      // While a dialog has the focus, the label cannot be read.
      this.#view = { sessionId: data.sessionId, model: data.model, agent: data.agent ?? before.agent };
      if (data.sessionId !== before.sessionId) onShow(data.sessionId);
    };
    this.#channel.unref?.();
    this.#channel.postMessage({ t: "ask" });
  }

  /** The agent that the user has picked, if this session (or null, the home screen) is on screen. */
  agentFor(id) {
    return id === this.#view.sessionId ? this.#view.agent : undefined;
  }

  /** The model that the window was started with, if it was given one. */
  get model() {
    return this.#view.model;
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
