// The plugin's half in the terminal interface. It only tells the other half what the window shows.

import { later } from "../javascript/timers.js";
import { CHANNEL } from "./window.js";

const POLL_MS = 200;
const RESUME_TIMEOUT_MS = 15_000;
const RESUME_OPTION = /^(-c|-s|--continue|--session)(=|$)/;

async function tui(api) {
  const channel = new BroadcastChannel(CHANNEL);
  // A resuming window passes through its home screen, which must not take the session's name and mail meanwhile.
  let resumingUntil = process.argv.some((word) => RESUME_OPTION.test(word)) ? Infinity : 0;
  const model = modelIn(process.argv);
  let agents = [];
  let reported;

  function report() {
    if (!api.state.ready) return;
    resumingUntil = Math.min(resumingUntil, Date.now() + RESUME_TIMEOUT_MS);
    const { name, params } = api.route.current;
    const sessionId = name === "session" && params.sessionID.startsWith("ses") ? params.sessionID : null;
    if (sessionId) resumingUntil = 0;
    else if (name !== "home" || Date.now() < resumingUntil) return;
    const { directory } = api.state.path;
    const view = { t: "showing", sessionId, directory, model, agent: selectedAgent(api.renderer, agents) };
    if (JSON.stringify(view) === reported) return;
    reported = JSON.stringify(view);
    channel.postMessage(view);
  }

  channel.onmessage = ({ data }) => {
    if (data.t === "ask") reported = undefined;
    if (data.t === "show" && api.route.current.name === "home") api.route.navigate("session", { sessionID: data.id });
    if (data.t === "notify") api.ui.toast({ message: data.text, variant: data.level });
  };
  let timer;
  const poll = () => {
    timer = later(POLL_MS, poll);
    report();
  };
  api.client.app
    .agents()
    .then(({ data }) => (agents = data.map(({ name }) => name)))
    .catch(() => {})
    .then(poll);
  api.lifecycle.onDispose(() => {
    clearTimeout(timer);
    channel.close();
  });
}

/** The model of `--model PROVIDER/MODEL`. Only the window knows of it, so a turn that mail begins would not use it. */
function modelIn(argv) {
  const words = argv.flatMap((word) => (word.startsWith("--model=") ? word.split(/=(.*)/, 2) : word));
  const at = words.findIndex((word) => word === "--model" || word === "-m");
  const [, providerID, modelID] = (at >= 0 && words[at + 1]?.match(/^([^/]+)\/(.+)$/)) || [];
  return providerID && { providerID, modelID };
}

// No API tells which agent the user has picked with Tab, so it is read from the label under the prompt.
function selectedAgent(renderer, agents) {
  const input = renderer.currentFocusedRenderable;
  const labels = (node) => (node === input ? [] : [node.plainText, ...(node.getChildren?.() ?? []).flatMap(labels)]);
  const label = input?.parent && labels(input.parent).find(Boolean)?.trim().toLowerCase();
  return agents.find((name) => name.toLowerCase() === label);
}

export default { id: "transit", tui };
