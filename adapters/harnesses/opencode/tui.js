// The plugin's half in the terminal interface. It only tells the other half what the window shows.

import { CHANNEL, hasFlag, optionValue } from "./window.js";

const POLL_MS = 100;
const RESUME_PATIENCE_MS = 15_000;

async function tui(api) {
  const channel = new BroadcastChannel(CHANNEL);
  // A resuming window passes through its home screen, which must not take the session's name and mail meanwhile.
  let resumingUntil = hasFlag("-c", "--continue", "-s", "--session") ? Infinity : 0;
  let reported;

  function report() {
    if (!api.state.ready) return;
    resumingUntil = Math.min(resumingUntil, Date.now() + RESUME_PATIENCE_MS);
    const { name, params } = api.route.current;
    const sessionId = name === "session" && params.sessionID.startsWith("ses") ? params.sessionID : null;
    if (sessionId) resumingUntil = 0;
    else if (name !== "home" || Date.now() < resumingUntil) return;
    if (sessionId === reported) return;
    reported = sessionId;
    const { directory } = api.state.path;
    channel.postMessage({ t: "showing", sessionId, directory, agent: optionValue("--agent") });
  }

  channel.onmessage = ({ data }) => {
    if (data.t === "ask") reported = undefined;
    if (data.t === "show" && api.route.current.name === "home") api.route.navigate("session", { sessionID: data.id });
    if (data.t === "notify") api.ui.toast({ message: data.text, variant: data.level });
  };
  const timer = setInterval(report, POLL_MS);
  api.lifecycle.onDispose(() => {
    clearInterval(timer);
    channel.close();
  });
}

export default { id: "transit", tui };
