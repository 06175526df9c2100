// When the hub says that something changed, the page is fetched again and its [data-live] regions are patched.

import { markupOf, patch } from "./patch.js";
import { isInUse, rememberPlace, rowsBeingRead } from "./reader.js";

const SIGNED_OUT = 4401;
const RETRY_MS = 2000;
const SLOW_MS = 2000;
const FETCH_TIMEOUT_MS = 30_000;
const SILENCE_MS = 15_000; // The hub speaks at least every 5 seconds.
const AGEING_MS = 30_000; // "3 min ago" and the plots move on without any change.
const STATUSES = {
  live: ["t-good", "This page is up to date."],
  updating: ["t-plain", "This page is being brought up to date."],
  paused: ["t-waiting", "Something that has left this page stays for as long as you are using it."],
  stale: ["t-bad", "The hub did not give this page again. It is asked until it does."],
  reconnecting: ["t-waiting", "The hub cannot be reached, so this page may be out of date."],
};

const markups = new Map();
let isConnected = false;
let freshness = "updating";
let wanted = false;
let running = false;

const regionsOf = (page) => [...page.querySelectorAll("[data-live]")];
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// Call it before any script changes the regions.
export function followChanges() {
  if (!regionsOf(document).length) return;
  for (const region of regionsOf(document)) markups.set(region.id, markupOf(region));
  document.addEventListener("visibilitychange", refresh);
  for (const lettingGo of ["selectionchange", "focusout", "change", "scroll"]) {
    document.addEventListener(lettingGo, () => freshness === "paused" && refresh());
  }
  setInterval(refresh, AGEING_MS);
  connect();
}

export async function refresh() {
  wanted = true;
  if (running) return;
  running = true;
  while (wanted && !document.hidden) {
    wanted = false;
    const started = performance.now();
    const slow = setTimeout(() => freshness === "live" && showStatus("updating"), SLOW_MS);
    showStatus(await update().catch(() => "stale"));
    clearTimeout(slow);
    if (freshness === "stale" && isConnected) setTimeout(refresh, RETRY_MS);
    // The hub that draws this page also carries the mail, so a page takes at most a fifth of its time.
    const rest = Math.min(Math.max(4 * (performance.now() - started), 500), 5000);
    await pause(Math.min(rest, SLOW_MS));
    if (wanted && rest > SLOW_MS && freshness === "live") showStatus("updating");
    await pause(rest - SLOW_MS);
  }
  if (wanted) showStatus("updating");
  running = false;
}

// Gives how fresh the page then is.
async function update() {
  const url = urlToFetch();
  const response = await fetch(url, { signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) });
  if (response.redirected) {
    location.reload();
    return "updating";
  }
  const regions = regionsOf(new DOMParser().parseFromString(await response.text(), "text/html"));
  if (!response.ok || !regions.length) return "stale";
  if (urlToFetch() !== url) return update(); // The reader has scrolled meanwhile.

  const returnToPlace = rememberPlace();
  const beingRead = rowsBeingRead();
  let outcome = "live";
  const mustStay = (element) => {
    const stays = beingRead.includes(element) || isInUse(element);
    if (stays) outcome = "paused";
    return stays;
  };
  for (const next of regions.filter(({ id }) => markups.has(id))) {
    patch(markups.get(next.id), next, mustStay);
    markups.set(next.id, next);
  }
  document.dispatchEvent(new Event("console:updated"));
  returnToPlace();
  return outcome;
}

// A page may ask for something other than its own address, as a chat does that is scrolled back.
function urlToFetch() {
  const url = new URL(location.href);
  document.dispatchEvent(new CustomEvent("console:fetching", { detail: url }));
  return url.href;
}

function connect() {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/admin/live`);
  const listening = new AbortController();
  const { signal } = listening;
  let silence = setTimeout(startOver, SILENCE_MS);

  // A connection that was cut without a word, as when a laptop sleeps, may take minutes to close.
  function startOver() {
    listening.abort();
    clearTimeout(silence);
    socket.close();
    isConnected = false;
    showStatus("updating");
    setTimeout(connect, RETRY_MS);
  }

  function hear({ data }) {
    clearTimeout(silence);
    silence = setTimeout(startOver, SILENCE_MS);
    if (!isConnected) {
      isConnected = true;
      showStatus("updating");
    }
    if (JSON.parse(data).t === "changed") refresh();
  }

  socket.addEventListener("message", hear, { signal });
  socket.addEventListener("close", ({ code }) => (code === SIGNED_OUT ? location.reload() : startOver()), { signal });
  addEventListener("offline", startOver, { signal });
}

function showStatus(newFreshness) {
  freshness = newFreshness;
  const words = isConnected ? freshness : "reconnecting";
  const [tone, title] = STATUSES[words];
  const badge = document.getElementById("live-status");
  if (badge.textContent !== words) Object.assign(badge, { textContent: words, title, className: `t-badge ${tone}`, hidden: false });
}
