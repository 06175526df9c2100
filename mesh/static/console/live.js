// When the hub says that something changed, the page is fetched again and its [data-live] regions are replaced.

const SIGNED_OUT = 4401;
const RECONNECT_MS = 2000;
const AGEING_MS = 30_000; // "3 min ago" and the plots move on without any change
const shown = new Map();
let wanted = false;
let running = false;

const regionsOf = (page) => page.querySelectorAll("[data-live]");
const markupOf = (region) => region.outerHTML.replace(/name="(csrfmiddlewaretoken|submission)" value="\w+"/g, "");
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function followChanges() {
  if (!regionsOf(document).length) return;
  for (const region of regionsOf(document)) shown.set(region.id, markupOf(region));
  document.addEventListener("visibilitychange", refresh);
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
    await update().catch(() => {}); // the socket's state shows that the hub is away
    // The hub that draws this page also carries the mail, so a page takes at most a fifth of its time.
    await pause(Math.min(Math.max(4 * (performance.now() - started), 500), 5000));
  }
  running = false;
}

async function update() {
  const response = await fetch(location.href);
  if (response.redirected) return location.reload();
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const next of regionsOf(fresh)) {
    const region = document.getElementById(next.id);
    const markup = markupOf(next);
    if (!region || markup === shown.get(next.id) || isInUse(region)) continue;
    shown.set(next.id, markup);
    region.replaceWith(next);
    next.dispatchEvent(new Event("console:updated", { bubbles: true }));
  }
}

function isInUse(region) {
  const selection = getSelection();
  const holdsSelection = !selection.isCollapsed && region.contains(selection.anchorNode);
  return holdsSelection || region.querySelector("input:checked, :active, :focus-visible");
}

function connect() {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/admin/live`);
  socket.onopen = () => showStatus("live", "t-good");
  socket.onmessage = refresh;
  socket.onclose = ({ code }) => {
    if (code === SIGNED_OUT) return location.reload();
    showStatus("reconnecting", "t-waiting");
    setTimeout(connect, RECONNECT_MS);
  };
}

function showStatus(words, tone) {
  Object.assign(document.getElementById("live-status"), { textContent: words, className: `t-badge ${tone}`, hidden: false });
}
